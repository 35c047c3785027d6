package steps

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// images pulls the images of kubeadm's own components that this node's role runs, all at once.
func images(n *Node) engine.Step {
	return n.pullStep("images", []string{"containerd"}, func(ctx context.Context, v host.View) ([]string, error) {
		if n.Adopted {
			return nil, nil
		}
		core, err := n.coreImages(ctx, v)
		if inCluster(v) {
			// The kubelet looks after the rest from here on, and may collect what it doesn't run.
			return []string{core.Pause}, err
		}
		if n.ControlPlane() {
			return core.ControlPlane, err
		}
		return core.Worker, err
	})
}

func (n *Node) coreImages(ctx context.Context, v host.View) (kubeadm.Images, error) {
	defaults, err := artifact.KubeadmImages(ctx, v)
	if err != nil {
		return kubeadm.Images{}, err
	}
	return kubeadm.ResolveImages(defaults, kubeadm.Cluster{ImageRepository: n.Spec.Kubernetes.ImageRepository, Extra: n.Spec.Kubernetes.ClusterConfiguration})
}

// pullStep returns a step that makes containerd hold the images that list names.
func (n *Node) pullStep(name string, needs []string, list func(context.Context, host.View) ([]string, error)) engine.Step {
	var missing []string
	return engine.Step{
		Name:     name,
		Needs:    needs,
		Patience: 10 * time.Second,
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			wanted, err := list(ctx, v)
			if err != nil {
				return finding, err
			}
			missing, err = containerd.Dial(v.Path("/")).Missing(ctx, wanted)
			for _, image := range missing {
				finding.Changes = append(finding.Changes, host.Change{Summary: "pull " + image})
			}
			return finding, err
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			engine.Progress(ctx, fmt.Sprintf("pulling %d images", len(missing)))
			return containerd.Dial(m.Path("/")).Pull(ctx, missing, ecr.Provider{Machine: m, Env: n.Proxy().Env()}.Login)
		},
	}
}
