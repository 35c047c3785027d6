package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// modules loads kernel modules, now and at every boot. A package may be what brings one.
func modules(n *Node) engine.Step {
	wanted := kernel.Modules(n.Profile.Modules)
	return engine.Step{
		Name:  "modules",
		Needs: []string{"packages"},
		Input: engine.Hash(wanted...),
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			return engine.Found(wanted.Check(ctx, v))
		},
		Apply: wanted.Apply,
	}
}
