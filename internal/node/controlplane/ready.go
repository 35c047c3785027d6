package controlplane

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// crashes is what has been seen of one pod since all that it needs became ready.
type crashes struct {
	since time.Time
	// ended holds the IDs of its containers that have exited.
	ended map[string]bool
}

// awaitRestarted waits for the pods that this Keeper has restarted. It also waits for those that the
// turn permits, since the agent or the machine may have restarted since their swap. Outside a turn, a
// pod that has an update to come is left out, since the update may repair it.
func (k *Keeper) awaitRestarted(ctx context.Context, v host.View, due []update) error {
	var permitted swap
	for _, c := range components() {
		if k.permits(c) {
			permitted.restart(c)
		}
	}
	pods := slices.DeleteFunc(slices.Concat(k.swapped, permitted.pods), func(c kubeadm.Component) bool {
		return len(k.config.Permits) == 0 && slices.ContainsFunc(due, func(u update) bool { return u.component == c })
	})
	if err := k.await(ctx, v, pods); err != nil {
		return err
	}
	k.swapped = nil
	return nil
}

// await returns nil once some pods, and those that they need, are ready. A pod that keeps exiting though
// all that it needs is ready gives a fault.Fail.
func (k *Keeper) await(ctx context.Context, v host.View, pods []kubeadm.Component) error {
	var waiting error
	for i, c := range components() {
		if !slices.Contains(pods, c) && (!isNeeded(c) || !containsAny(pods, components()[i:])) {
			continue
		}
		seen := k.crashesOf(c)
		err := k.judge(ctx, v, c)
		if err == nil {
			continue
		}
		if last, ok := k.lastRun(ctx, c); ok && last.Exited {
			// The first run may have ended because a pod that it needs was down. The second began with those ready.
			if seen.ended[last.ID] = true; len(seen.ended) > 1 && last.Created.After(seen.since) {
				return fault.Fail("%w", err)
			}
		}
		if isNeeded(c) {
			for _, dependent := range components()[i+1:] {
				delete(k.crashes, dependent)
			}
			return err
		}
		if waiting == nil {
			waiting = err
		}
	}
	return waiting
}

func containsAny(pods, among []kubeadm.Component) bool {
	return slices.ContainsFunc(pods, func(c kubeadm.Component) bool { return slices.Contains(among, c) })
}

func (k *Keeper) crashesOf(c kubeadm.Component) *crashes {
	if k.crashes == nil {
		k.crashes = map[kubeadm.Component]*crashes{}
	}
	if k.crashes[c] == nil {
		k.crashes[c] = &crashes{since: time.Now(), ended: map[string]bool{}}
	}
	return k.crashes[c]
}

// lastRun returns the newest container of a component. A runtime that doesn't answer is another step's to report.
func (k *Keeper) lastRun(ctx context.Context, c kubeadm.Component) (containerd.Container, bool) {
	all, _ := k.runtime.Containers(ctx)
	for _, container := range all {
		if container.Namespace == metav1.NamespaceSystem && container.Pod == c.Pod(k.config.Name) && container.Name == string(c) {
			return container, true
		}
	}
	return containerd.Container{}, false
}
