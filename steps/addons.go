package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/handover"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

func (n *Node) handover() handover.Cluster {
	return handover.Cluster{
		Client: n.Kube, Spec: n.Spec, Source: n.Artifacts(), Secrets: n.Store.Secrets,
		Image: func() artifact.Inventory { return artifact.HeldManifests(n.View) },
	}
}

// addonStep keeps an add-on installed.
func addonStep(name string, addon *handover.Addon, needs ...string) engine.Step {
	return engine.Step{
		Name: name, Needs: needs, Input: addon.Input(), Wake: addon.Wake,
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
			state, err := addon.Check(ctx)
			return engine.Finding{Changes: state.Changes, Note: state.Version}, err
		},
		Apply: func(ctx context.Context, _ *host.Machine) error { return addon.Apply(ctx) },
	}
}

// idleStep stands for a step that the spec gives nothing to do, and says why.
func idleStep(name, why string) engine.Step {
	return engine.Step{
		Name:  name,
		Check: func(context.Context, host.View) (engine.Finding, error) { return engine.Finding{Note: why}, nil },
	}
}
