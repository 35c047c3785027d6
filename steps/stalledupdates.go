package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/cluster/kubeadmobjects"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// stalledUpdates keeps an add-on's rolling update going where Kubernetes would wait for ever: at a dead
// node, or at a broken pod whose template has been taken back. It also has DaemonSets keep the pace of
// rollout.maxUnavailable.
func stalledUpdates(e *Env) engine.Step {
	return engine.Step{
		Name: "stalled-updates", Advisory: true, Interval: 15 * time.Second, MaxBackoff: 15 * time.Second,
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
			names := kubeadmobjects.Names()
			for _, a := range e.Addons() {
				names = append(names, a.Name)
			}
			workloads, err := e.gatingWorkloads(ctx, names)
			if err != nil {
				return engine.Finding{}, err
			}
			return addons.CheckStalled(ctx, e.Kube, workloads, e.Spec.Rollout)
		},
	}
}
