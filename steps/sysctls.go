package steps

import (
	"context"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// sysctls sets kernel settings, now and at every boot. Some exist only once a module is loaded.
func sysctls(n *Node) engine.Step {
	wanted := kernel.Sysctls(n.Profile.Sysctls)
	return engine.Step{
		Name:  "sysctls",
		Needs: []string{"modules"},
		Input: engine.Hash(fmt.Sprint(wanted)),
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			return engine.Found(wanted.Check(v))
		},
		Apply: func(_ context.Context, m *host.Machine) error { return wanted.Apply(m) },
	}
}
