package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// swap turns swap off for good, unless the profile's kubelet is set to live with it.
func swap(n *Node) engine.Step {
	return engine.Step{
		Name: "swap",
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			if n.Profile.Kubelet.Config["failSwapOn"] == false {
				return engine.Finding{Note: "left alone: failSwapOn is false"}, nil
			}
			return engine.Found(kernel.CheckSwap(v))
		},
		Apply: kernel.DisableSwap,
	}
}
