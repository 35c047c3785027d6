package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/handover"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

func (e *Env) handover() handover.Cluster {
	return handover.Cluster{
		Client: e.Kube, Spec: e.Spec, Source: e.Artifacts(e.View), Secrets: e.Store.Secrets,
		Image: func() artifact.Inventory { return artifact.HeldManifests(e.View) },
	}
}

// addonStep keeps an add-on installed.
func addonStep(name string, addon *handover.Addon, needs ...string) engine.Step {
	return engine.Step{
		Name: name, Needs: needs, Input: addon.Input(), Watch: addon.Wake,
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
			found, err := addon.Check(ctx)
			return engine.Finding{Changes: found.Changes, Apply: engine.OnCluster(addon.Apply), Note: found.Version}, err
		},
	}
}
