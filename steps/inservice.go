package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// inService keeps an instance that is bound for a warm pool out of the cluster. Auto Scaling is
// about to stop it; it joins on whichever boot finds it in service.
func inService(n *Node) engine.Step {
	return engine.Step{
		Name:     "in-service",
		Patience: 5 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			if inCluster(v) {
				return engine.Finding{}, nil
			}
			state, err := n.IMDS.LifecycleState(ctx)
			if err == nil && state.Warmed() {
				err = fault.Wait("this instance is bound for a warm pool (%s), and joins once it is InService", state)
			}
			return engine.Finding{}, err
		},
	}
}
