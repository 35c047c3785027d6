package steps

import (
	"slices"
	"sync"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/turn"
)

// Site returns what a turn needs of this node, such as the steps by which it is judged. The caller sets On and Open.
func Site(e *Env, answer identity.Answer) *turn.Site {
	network := []string{"ready", "pod-network"}
	return &turn.Site{
		Answer: answer, Config: e.Config, Kube: e.Kube, Network: network, Shared: append([]string{"services", "endpoint"}, network...),
		// A duty may wait for the very turn that is judged, as the renewal of certificates does.
		Steps: sync.OnceValue(func() []engine.Step {
			return slices.DeleteFunc(Node(e), func(s engine.Step) bool {
				return s.Advisory || s.Mode == engine.Duty || s.Health == engine.ClusterHealth
			})
		}),
	}
}
