package containerd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Container is one run of one of a pod's containers.
type Container struct {
	ID                   string
	Name, Pod, Namespace string
	// Running and Exited are both false for one that has yet to start.
	Running, Exited bool
	Created         time.Time
	// Restart says that the kubelet started it because an earlier run in the same pod had ended.
	Restart bool
	// Grace is its pod's termination grace period.
	Grace time.Duration
	// Log is the file that holds what it printed.
	Log string
}

// Containers lists the kubelet's containers, ended ones too, newest first.
func (c Client) Containers(ctx context.Context) (containers []Container, err error) {
	err = c.call(ctx, callLimit, func(ctx context.Context, conn *grpc.ClientConn) error {
		reply, err := cri.NewRuntimeServiceClient(conn).ListContainers(ctx, &cri.ListContainersRequest{})
		for _, found := range reply.GetContainers() {
			grace, _ := time.ParseDuration(found.Annotations["io.kubernetes.pod.terminationGracePeriod"] + "s") // zero if there is none
			containers = append(containers, Container{
				ID:        found.Id,
				Name:      found.GetMetadata().GetName(),
				Pod:       found.Labels["io.kubernetes.pod.name"],
				Namespace: found.Labels["io.kubernetes.pod.namespace"],
				Running:   found.State == cri.ContainerState_CONTAINER_RUNNING,
				Exited:    found.State == cri.ContainerState_CONTAINER_EXITED,
				Created:   time.Unix(0, found.CreatedAt),
				Restart:   found.GetMetadata().GetAttempt() > 0,
				Grace:     grace,
				Log:       logPath(found),
			})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", plain(err))
	}
	slices.SortFunc(containers, func(a, b Container) int { return b.Created.Compare(a.Created) })
	return containers, nil
}

// logPath follows the kubelet's layout. Asking the runtime would take a call for each container.
func logPath(c *cri.Container) string {
	const label = "io.kubernetes.pod."
	return fmt.Sprintf("/var/log/pods/%s_%s_%s/%s/%d.log",
		c.Labels[label+"namespace"], c.Labels[label+"name"], c.Labels[label+"uid"], c.GetMetadata().GetName(), c.GetMetadata().GetAttempt())
}

// Stop ends a container, by force once grace has passed. A running kubelet starts it again.
func (c Client) Stop(ctx context.Context, id string, grace time.Duration) error {
	err := c.call(ctx, grace+callLimit, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := cri.NewRuntimeServiceClient(conn).StopContainer(ctx, &cri.StopContainerRequest{ContainerId: id, Timeout: int64(grace.Seconds())})
		return err
	})
	if err != nil {
		return fmt.Errorf("stop container %.12s: %w", id, plain(err))
	}
	return nil
}

// RemovePods kills and removes every pod. Stop the kubelet first, or it makes them again.
func (c Client) RemovePods(ctx context.Context) error {
	return c.removePods(ctx, func(*cri.PodSandboxMetadata) bool { return true })
}

func (c Client) removePods(ctx context.Context, matches func(*cri.PodSandboxMetadata) bool) error {
	return c.call(ctx, 2*time.Minute, func(ctx context.Context, conn *grpc.ClientConn) error {
		runtime := cri.NewRuntimeServiceClient(conn)
		reply, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
		if err != nil {
			return fmt.Errorf("list pods: %w", plain(err))
		}
		// Removing a pod stops it too. If one pod's network can't be torn down, the others are still
		// removed.
		var first error
		for _, pod := range reply.Items {
			if !matches(pod.GetMetadata()) {
				continue
			}
			if _, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.Id}); err != nil && first == nil {
				first = fmt.Errorf("remove pod %s: %w", pod.GetMetadata().GetName(), plain(err))
			}
		}
		return first
	})
}

// RemovePod stops a pod's containers, by force once grace has passed, and removes all its sandboxes.
// A running kubelet makes the pod again, if it still wants it.
func (c Client) RemovePod(ctx context.Context, namespace, name string, grace time.Duration) error {
	containers, err := c.Containers(ctx)
	if err != nil {
		return err
	}
	var stops errgroup.Group
	for _, container := range containers {
		if container.Running && container.Namespace == namespace && container.Pod == name {
			stops.Go(func() error { return c.Stop(ctx, container.ID, grace) })
		}
	}
	if err := stops.Wait(); err != nil {
		return err
	}
	return c.removePods(ctx, func(pod *cri.PodSandboxMetadata) bool {
		return pod.GetNamespace() == namespace && pod.GetName() == name
	})
}
