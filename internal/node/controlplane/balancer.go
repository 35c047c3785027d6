package controlplane

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// longestLeave keeps a user's own delay from using up the time of a turn.
	longestLeave = 2 * time.Minute
	// goodbye leaves the processors to the API server as its delay ends. From then until it has told a client
	// to go elsewhere, it answers that client with 503.
	goodbye = 250 * time.Millisecond
)

// TimeToLeave returns how long this node's API server needs, once it is told to stop, to be dropped by the
// load balancer. It needs none if it isn't ready, or if no other can take its requests.
func (k *Keeper) TimeToLeave(ctx context.Context, v host.View) time.Duration {
	server, err := readManifest(v, kubeadm.APIServer)
	if err != nil {
		return 0
	}
	delay := min(kubeadm.ShutdownDelay(server.container()), longestLeave)
	if delay <= 0 || k.judge(ctx, v, kubeadm.APIServer) != nil {
		return 0
	}
	if client, err := k.connect(v); err == nil {
		if members, err := client.Members(ctx); err == nil && len(members) == 1 {
			return 0
		}
	}
	return delay
}

// LeaveBalancer tells the API server to stop, and returns once it has stopped taking connections. The kubelet still
// runs, so the Node stays Ready, and after a crash here the server only starts again as it was.
func (k *Keeper) LeaveBalancer(ctx context.Context, v host.View) {
	delay := k.TimeToLeave(ctx, v)
	server, ok := k.lastRun(ctx, kubeadm.APIServer)
	if delay == 0 || !ok || !server.Running {
		return
	}
	engine.Progress(ctx, "waiting for the load balancer to drop "+string(kubeadm.APIServer))
	ctx, cancel := context.WithTimeout(ctx, delay+goodbye)
	defer cancel()
	// The runtime sends its signal once, and kills nothing if its caller gives up. What follows ends the pod.
	_ = k.runtime.Stop(ctx, server.ID, delay+time.Minute)
}
