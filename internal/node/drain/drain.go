// Package drain cordons a node and moves its pods away, one short round at a time.
//
// It needs only the node's own rights: a kubelet may cordon its own Node, and list, evict and delete
// the pods on it.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// RoundLimit bounds one round of draining. client-go would otherwise sit out a Retry-After, or a
// silent server, for longer than a Spot notice lasts.
const RoundLimit = 10 * time.Second

// Node is the Node to drain.
type Node struct {
	Kube *kube.Client
	Name string
}

// Held is the refusal to evict a pod, because that would break a disruption budget.
type Held struct {
	// Pod is NAMESPACE/NAME. Budget is the API server's sentence about the budget, if it gave one.
	Pod, Budget string
}

func (h *Held) Error() string { return h.Explain("") }

// Explain is Error with a remark after the pod's name.
func (h *Held) Explain(remark string) string {
	text := "a disruption budget holds " + h.Pod + remark
	if h.Budget != "" {
		text += ": " + h.Budget
	}
	return text
}

// Cordoned reports whether the Node is unschedulable, whoever made it so.
func (n Node) Cordoned(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, RoundLimit)
	defer cancel()
	node, err := n.Kube.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("see whether the node is cordoned: %w", err)
	}
	return node.Spec.Unschedulable, nil
}

// Cordon makes the Node unschedulable, or schedulable again. A Node that doesn't exist is no error.
func (n Node) Cordon(ctx context.Context, on bool) error {
	ctx, cancel := context.WithTimeout(ctx, RoundLimit)
	defer cancel()
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	if _, err := n.Kube.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("set unschedulable=%t on the Node: %w", on, err)
	}
	return nil
}

// Evict is one round of a drain that began at since, for a cordoned node that will return to service.
// It never overrules a budget, and leaves the pods that have no controller, since nothing would bring
// those back. It returns nil once no pod is left to move. If a budget holds one, the error wraps a [Held].
func (n Node) Evict(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, RoundLimit)
	defer cancel()
	pods, err := n.Pods(ctx, since)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return metav1.GetControllerOf(&pod) == nil })
	if err != nil || len(pods) == 0 {
		return err
	}
	if err := n.Move(ctx, pods, false); err != nil {
		return fault.Wait("%w", err)
	}
	return fault.Wait("pods are still ending: %d, among them %s/%s", len(pods), pods[0].Namespace, pods[0].Name)
}

// Pods lists the pods that a drain which began at since has yet to remove, including those that are ending.
func (n Node) Pods(ctx context.Context, since time.Time) ([]corev1.Pod, error) {
	pods, err := n.AllPods(ctx)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return stays(&pod, since) }), err
}

// AllPods lists the pods that are bound to the node.
func (n Node) AllPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := n.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", n.Name).String()})
	if err != nil {
		return nil, fmt.Errorf("list the node's pods: %w", err)
	}
	return list.Items, nil
}

// Move tries once to evict each pod that isn't ending yet. With force it deletes them, which no budget
// can refuse. The error is that of the first pod in the list, so that status names the same pod from
// round to round.
func (n Node) Move(ctx context.Context, pods []corev1.Pod, force bool) error {
	errs := make([]error, len(pods))
	var moves errgroup.Group
	moves.SetLimit(10)
	for i, pod := range pods {
		if pod.DeletionTimestamp == nil {
			moves.Go(func() error { errs[i] = n.move(ctx, &pod, force); return nil })
		}
	}
	_ = moves.Wait() // the errors are in errs
	return cmp.Or(errs...)
}

func (n Node) move(ctx context.Context, pod *corev1.Pod, force bool) error {
	pods, options := n.Kube.CoreV1().Pods(pod.Namespace), metav1.NewPreconditionDeleteOptions(string(pod.UID))
	var err error
	if force {
		err = pods.Delete(ctx, pod.Name, *options)
	} else {
		err = pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options})
	}
	switch {
	case err == nil, apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return nil
	case apierrors.IsTooManyRequests(err):
		// A kubelet may not read budgets, but the refusal names the one that holds.
		cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		return &Held{Pod: pod.Namespace + "/" + pod.Name, Budget: cause.Message}
	}
	return fmt.Errorf("evict %s/%s: %w", pod.Namespace, pod.Name, err)
}

// stays reports whether evicting a pod would achieve nothing.
func stays(pod *corev1.Pod, since time.Time) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	// A pod that tolerates the cordon and was created during the drain would only be replaced by another
	// on this node.
	returned := pod.CreationTimestamp.After(since) && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
	return static || returned || owner != nil && owner.Kind == "DaemonSet" ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
