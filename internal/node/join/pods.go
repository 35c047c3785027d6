package join

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// containerRuntime is the part of [containerd.Client] that stopping a node needs.
type containerRuntime interface {
	Containers(ctx context.Context) ([]containerd.Container, error)
	Stop(ctx context.Context, id string, grace time.Duration) error
	RemovePods(ctx context.Context) error
}

// RemovePods is the real Joiner.StopPods.
func RemovePods(ctx context.Context, m *host.Machine) error {
	return removePods(ctx, containerd.Dial(m.Path("/")))
}

// StopAPIServer stops the API server's container. The kubelet must have been stopped, or it starts another.
func StopAPIServer(ctx context.Context, m *host.Machine) error {
	runtime := containerd.Dial(m.Path("/"))
	containers, err := runtime.Containers(ctx)
	for _, c := range containers {
		if c.Running && c.Name == string(kubeadm.APIServer) && c.Namespace == "kube-system" {
			err = errors.Join(err, runtime.Stop(ctx, c.ID, time.Second))
		}
	}
	return err
}

// removePods succeeds once no container runs. Removing a pod also tears down its network, for which
// Calico needs the API server, which has often stopped by now. So a failure to remove a pod is
// ignored.
func removePods(ctx context.Context, runtime containerRuntime) error {
	const grace, tidyLimit = 2 * time.Second, 15 * time.Second
	containers, err := runtime.Containers(ctx)
	if err != nil {
		return err
	}
	var all errgroup.Group
	for _, container := range containers {
		if container.Running {
			all.Go(func() error { return runtime.Stop(ctx, container.ID, grace) })
		}
	}
	stopErr := all.Wait()
	tidy, cancel := context.WithTimeout(ctx, tidyLimit)
	defer cancel()
	_ = runtime.RemovePods(tidy)

	containers, err = runtime.Containers(ctx)
	for _, container := range containers {
		if container.Running {
			return errors.Join(errors.New("the container "+container.Name+" is still running"), stopErr)
		}
	}
	return err
}

// Stop stops the kubelet and every container, so that nothing holds etcd's data or a port.
func (n *Joiner) Stop(ctx context.Context, m *host.Machine) error {
	if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
		return err
	}
	return n.StopPods(ctx, m)
}
