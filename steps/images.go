package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// images pulls the images of kubeadm's own components that this node's role runs.
func images(e *Env) engine.Step {
	return pullStep(e, "images", []string{"containerd"}, func(ctx context.Context, v host.View) ([]string, error) {
		if e.Adopted {
			return nil, nil
		}
		all, err := e.Images(ctx, v)
		inTurn := e.Versions != revision.Versions{} || len(e.Permits) > 0
		switch {
		case state.InCluster(v) && !inTurn:
			// From here on the kubelet pulls the others, and may delete those that it doesn't run. A turn
			// needs them all, so that no program is stopped for one whose image can't be had.
			return []string{all.Pause}, err
		case e.ControlPlane():
			return all.ControlPlane, err
		}
		return all.Worker, err
	})
}

// pullStep returns a step that makes containerd hold the images that list names.
func pullStep(e *Env, name string, needs []string, list func(context.Context, host.View) ([]string, error)) engine.Step {
	return engine.Step{
		Name:       name,
		Needs:      needs,
		Input:      engine.Hash(engine.HashOf(e.Spec.Kubernetes), engine.HashOf(e.Versions), engine.HashOf(e.Profile.Containerd), engine.HashOf(e.Profile.Proxy)),
		MaxBackoff: 10 * time.Second,
		Timeout:    time.Hour,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			wanted, err := list(ctx, v)
			if err != nil {
				return engine.Finding{}, err
			}
			return containerd.CheckImages(ctx, v, wanted, e.Proxy().Env())
		},
	}
}
