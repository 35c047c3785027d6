package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// inService keeps an instance that is bound for a warm pool out of the cluster. Auto Scaling is
// about to stop it; it joins on whichever boot finds it in service.
func inService(e *Env) engine.Step {
	return engine.Step{
		Name:       "in-service",
		MaxBackoff: 5 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			if state.InCluster(v) {
				return engine.Finding{}, nil
			}
			lifecycle, err := e.IMDS.LifecycleState(ctx)
			if err == nil && lifecycle.Warmed() {
				err = fault.Wait("this instance is bound for a warm pool (%s), and joins once it is InService", lifecycle)
			}
			return engine.Finding{}, err
		},
	}
}
