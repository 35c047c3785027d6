package bundle

import (
	"encoding/json"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// rememberSecrets has this process mask the secrets of the node's last good spec, and those of its
// files from SSM. Other programs' logs may quote them. It does what it can without AWS, on a node that
// may be broken, so it has no error.
func rememberSecrets(v host.View) {
	var saved identity.Saved
	if data, err := v.ReadFile(identity.SavedPath); err == nil && json.Unmarshal(data, &saved) == nil {
		_, _, _ = spec.Open(identity.SavedPath, saved.Spec) // it remembers the secrets of an invalid spec too
	}
	if turns, err := state.ReadTurns(v); err == nil {
		for _, text := range [][]byte{turns.Held.Spec, turns.Turn.Next.Spec} {
			_, _, _ = spec.Open(state.TurnPath, text)
		}
	}
	names, _ := host.SecretFiles(v)
	for _, name := range names {
		if content, err := v.ReadFile(name); err == nil {
			redact.RememberContent(string(content))
		}
	}
}
