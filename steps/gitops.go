package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/rootapp"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// gitOps shows, on every control plane, whether the root Application is Synced and Healthy. It only
// looks, and the node is ready whatever it sees.
func gitOps(e *Env) engine.Step {
	var step engine.Step
	switch {
	case !e.ControlPlane():
		step = idleStep("gitops", "shown on control planes")
	case e.Spec.ArgoCD.RootApp == nil:
		step = idleStep("gitops", "no root Application in the spec")
	default:
		env := e.addonEnv()
		step = engine.Step{
			Name: "gitops", Needs: []string{e.JoinStep()}, Watch: rootapp.Watch(env), MaxBackoff: 5 * time.Second,
			Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
				note, err := rootapp.Status(ctx, env)
				return engine.Finding{Note: note}, err
			},
		}
	}
	step.Advisory = true
	return step
}
