package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// gitOps shows, on every control plane, how the root Application fares. It only looks, and the
// node is ready whatever it sees.
func gitOps(e *Env) engine.Step {
	var step engine.Step
	switch {
	case !e.ControlPlane():
		step = idleStep("gitops", "shown on control planes")
	case e.Spec.ArgoCD.RootApp == nil:
		step = idleStep("gitops", "no root Application in the spec")
	default:
		cluster := e.handover()
		step = engine.Step{
			Name: "gitops", Needs: []string{e.JoinStep()}, Watch: cluster.WatchRoot(), MaxBackoff: 5 * time.Second,
			Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
				note, err := cluster.RootStatus(ctx)
				return engine.Finding{Note: note}, err
			},
		}
	}
	step.Advisory = true
	return step
}
