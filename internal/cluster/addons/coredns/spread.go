package coredns

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// spreadAnnotation, on the Deployment, is "true" while the Spreader may act. A user may set it to "false".
const spreadAnnotation = "nodeboot.io/spread"

const (
	// settling is how long a node must have been Ready to get a replica.
	settling = 30 * time.Second
	// longestPause caps the time between moves while the scheduler keeps choosing the same node.
	longestPause = 24 * time.Hour
)

// Spreader keeps the loss or the drain of one node from taking all of CoreDNS. kubeadm's replicas prefer
// different nodes, but they are scheduled while the first control plane is the only one, and nothing moves them.
type Spreader struct {
	Kube  *kube.Client
	Nodes func(context.Context) ([]*corev1.Node, error)

	moved time.Time
	pause time.Duration
}

// Check finds what the budget needs, or else a replica to move.
func (s *Spreader) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	dns, err := deployment(ctx, s.Kube)
	if dns == nil {
		return engine.Finding{}, err // the budget goes with its owner
	}
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return engine.Finding{}, err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !mayRunOn(dns, node) })

	// With nowhere to move a replica to, a budget would only keep the last drain from ending: that of the
	// only node, or of a whole cluster that is being deleted.
	movable := len(nodes) > 1 && slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return !node.Spec.Unschedulable })
	active := dns.Annotations[spreadAnnotation] == "true" && !addon.Claimed(dns) && dns.Status.Replicas > 1 && movable
	finding, err := checkBudget(ctx, s.Kube, dns, active)
	if !active || err != nil || len(finding.Changes) > 0 {
		return finding, err
	}
	return s.checkReplicas(ctx, dns, nodes)
}

// mayRunOn counts a cordoned node, since the budget matters most during a drain.
func mayRunOn(dns *appsv1.Deployment, node *corev1.Node) bool {
	if ready, _ := kube.NodeReady(node); !ready {
		return false
	}
	pod := &corev1.Pod{Spec: dns.Spec.Template.Spec}
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Key != corev1.TaintNodeUnschedulable && t.Effect != corev1.TaintEffectPreferNoSchedule
	}, false)
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // the API server has validated the terms
	return selected && !repelled
}

func (s *Spreader) checkReplicas(ctx context.Context, dns *appsv1.Deployment, nodes []*corev1.Node) (engine.Finding, error) {
	list, err := s.Kube.CoreV1().Pods(dns.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(dns.Spec.Selector)})
	if err != nil {
		return engine.Finding{}, fmt.Errorf("list CoreDNS's pods: %w", err)
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	if len(pods) < 2 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil || !kube.PodReady(&pod) }) {
		return engine.Finding{}, nil
	}

	shared := pods[0].Spec.NodeName
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != shared }) {
		s.pause = 0
		return engine.Finding{}, nil
	}
	hasRoom := func(node *corev1.Node) bool {
		_, since := kube.NodeReady(node)
		return node.Name != shared && !node.Spec.Unschedulable && time.Since(since) >= settling
	}
	if time.Since(s.moved) < s.pause || !slices.ContainsFunc(nodes, hasRoom) {
		return engine.Finding{Note: "all replicas are on " + shared}, nil
	}

	// The oldest stays, and serves meanwhile.
	newest := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error { return s.move(ctx, newest) }),
		"move %s away from %s, which has all of CoreDNS's replicas", newest.Name, shared), nil
}

func (s *Spreader) move(ctx context.Context, pod corev1.Pod) error {
	s.moved, s.pause = time.Now(), min(max(2*s.pause, time.Minute), longestPause)
	err := s.Kube.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsTooManyRequests(err) { // a budget may say no
		return fmt.Errorf("evict %s: %w", pod.Name, err)
	}
	return nil
}
