package steps

import (
	"context"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// kubeletService gives the kubelet its unit and settings. Joining starts it; from then on this
// step keeps it running, and says why if it keeps exiting.
func kubeletService(e *Env) engine.Step {
	keeper := &kubelet.Keeper{Settings: e.Kubelet, ShouldRun: state.KubeletShouldRun, IsNew: state.IsNew}
	pods := controlplane.New(e.Config, e.View)
	var monitor kubelet.Monitor
	return engine.Step{
		Name:     kubelet.StepName,
		Needs:    slices.Concat(e.untilJoined("images", "commands-before", "containerd", "pod-imds"), e.inTurn("files", "binaries"), e.onDisks(), []string{"proxy"}),
		Interval: 5 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			if e.Adopted {
				return engine.Finding{Note: "keeps its own settings"}, monitor.Check(ctx, v)
			}
			if err := kubelet.CheckFlags(ctx, v, e.Profile.Kubelet.ExtraArgs); err != nil {
				return engine.Finding{}, err
			}
			finding, err := keeper.Check(ctx, v)
			return pods.BeforeKubelet(v, finding), err
		},
	}
}
