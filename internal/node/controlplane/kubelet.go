package controlplane

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// A kubelet of another minor version may take the static pods for new ones, and end the old at a moment of
// its own, with no regard for the load balancer or for etcd's leader. This file has the agent end them first.

// BeforeKubelet returns the kubelet step's finding. If that starts such a kubelet, the static pods are
// stopped first.
func (k *Keeper) BeforeKubelet(v host.View, finding engine.Finding) engine.Finding {
	if !slices.ContainsFunc(finding.Changes, func(c host.Change) bool { return c.Restarts == revision.Kubelet }) {
		return finding
	}
	turns, _ := state.ReadTurns(v) // the step revision reports a record that it can't read
	if turn := turns.Turn; turn.Stage != revision.Applying || turn.Restarted || !slices.Contains(turn.Restarts, string(kubeadm.Etcd)) {
		return finding
	}
	all := engine.Fix(engine.OnMachine(k.stopAll), "stop the static pods, for the new kubelet to start")
	all.Then(finding)
	return all
}

// stopAll runs under the lock of the kubelet's step, which starts the kubelet again whatever happens here.
func (k *Keeper) stopAll(ctx context.Context, m *host.Machine) error {
	if _, err := k.MayRestartEtcd(ctx, m); err != nil {
		return err
	}
	k.LeaveBalancer(ctx, m)
	if err := m.Units.Stop(ctx, kubelet.Unit); err != nil {
		return err
	}
	return k.removePods(ctx, components())
}

// RestartAll restarts the four static pods as they are, once the rest of etcd is healthy. It does nothing
// if none has run since before a time.
func (k *Keeper) RestartAll(ctx context.Context, m *host.Machine, before time.Time) error {
	containers, err := k.runtime.Containers(ctx)
	if err != nil || !slices.ContainsFunc(containers, func(c containerd.Container) bool {
		component := kubeadm.Component(c.Name)
		return c.Running && c.Created.Before(before) &&
			slices.Contains(components(), component) && c.Namespace == metav1.NamespaceSystem && c.Pod == component.Pod(k.config.Name)
	}) {
		return err
	}
	if _, err := k.MayRestartEtcd(ctx, m); err != nil {
		return err
	}
	return k.swap(ctx, m, swap{pods: components()})
}
