package termination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/drain"
)

// roundLimit bounds each request that a stage makes, so that a silent server can't use up the notice.
const roundLimit = drain.RoundLimit

func (h *Handler) node() drain.Node { return drain.Node{Kube: h.Kube, Name: h.Name} }

// drain takes the node out of load balancers, cordons it, and tries once to evict each pod. It returns nil
// once no pod is left to move.
func (h *Handler) drain(ctx context.Context, p *progress, deadline time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	node, err := h.Kube.CoreV1().Nodes().Get(ctx, h.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the Node: %w", err)
	}
	if err := leftToKarpenter(node, p.Since, deadline); err != nil {
		return err
	}
	p.Cordoned = p.Cordoned || !node.Spec.Unschedulable
	_ = h.save(*p)
	if p.Excluded.IsZero() {
		// A policy that refuses the label must not stop the drain.
		if own, _ := h.node().LeaveBalancers(ctx); own {
			p.Excluded = time.Now()
		}
	}
	if !node.Spec.Unschedulable {
		if err := h.node().Cordon(ctx, true); err != nil {
			return err
		}
	}
	pods, err := h.node().Pods(ctx, p.Since)
	if err != nil || len(pods) == 0 {
		return err
	}
	// The timestamp is when the pod's grace period ends. A pod that outlasts it is stuck.
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil || pod.DeletionTimestamp.After(time.Now())
	}) {
		p.WorthWaiting = time.Now()
	}
	// The instance's end will break a disruption budget anyway. A deletion at least lets the pod shut
	// down cleanly.
	err = h.node().Move(ctx, pods, time.Until(deadline) <= forceMargin)
	if held, ok := errors.AsType[*drain.Held](err); ok {
		return fault.Wait("%s", held.Explain(", until "+clock(deadline.Add(-forceMargin))+" at the latest"))
	} else if err != nil {
		return err
	}
	return fault.Wait("pods are still ending, until %s at the latest: %d, among them %s/%s",
		clock(deadline.Add(-finishMargin)), len(pods), pods[0].Namespace, pods[0].Name)
}
