package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// WorkloadKind is a kind of object that keeps pods running.
type WorkloadKind string

// The kinds of workload.
const (
	Deployment  WorkloadKind = "Deployment"
	DaemonSet   WorkloadKind = "DaemonSet"
	StatefulSet WorkloadKind = "StatefulSet"
)

// Workload names a Deployment, a DaemonSet or a StatefulSet.
type Workload struct {
	Kind            WorkloadKind
	Namespace, Name string
	// Optional says that a cluster may do without it, so that its absence is no failure.
	Optional bool
	// Seamless says that a node goes on working while its pod is replaced.
	Seamless bool
}

func (w Workload) String() string { return string(w.Kind) + " " + w.Namespace + "/" + w.Name }

// WorkloadHealth returns nil if the workloads work. Otherwise it returns a fault.Wait for the first
// that doesn't, with a stuck pod's own error. It keeps no state, and a healthy workload costs one read.
//
// A workload fails when more than half of its pods are stuck, or when a rolling update has made a
// pod that is stuck. Fewer stuck pods are left to the health of their nodes. Pods that are starting
// or stopping in the ordinary way don't count, so neither does a rolling update, or a node that
// joins or leaves. A workload that is scaled to zero is healthy.
func (c *Client) WorkloadHealth(ctx context.Context, workloads ...Workload) error {
	return c.judgeEach(ctx, workloads, func(w Workload, status workloadStatus) error {
		// In a large cluster some pod is always down, and listing them all is costly.
		mostReady := status.ready >= status.desired || 2*status.ready > max(status.desired, status.current)
		if status.desired == 0 || mostReady && status.updated >= status.current {
			return nil
		}
		pods, err := c.podsOf(ctx, w, status)
		if err != nil {
			return err
		}
		if cause := c.failure(ctx, w, status, pods); cause != nil {
			return fmt.Errorf("%s has %d of %d pods ready: %w", w, status.ready, status.desired, cause)
		}
		return nil
	})
}

// WorkloadReady returns nil if each workload has a ready pod at this moment. Unlike WorkloadHealth
// it allows no time for starting, so use it to wait for a workload, not to raise an alarm.
func (c *Client) WorkloadReady(ctx context.Context, workloads ...Workload) error {
	return c.judgeEach(ctx, workloads, func(w Workload, status workloadStatus) error {
		if status.ready > 0 {
			return nil
		}
		pods, err := c.podsOf(ctx, w, status)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if trouble := c.PodTrouble(ctx, pod); trouble != nil {
				return fmt.Errorf("%s is not ready: %w", w.Name, trouble)
			}
		}
		return fault.Wait("%s is not ready yet", w.Name)
	})
}

// workloadStatus is what the three kinds have in common.
type workloadStatus struct {
	metav1.ObjectMeta
	selector                                    *metav1.LabelSelector
	desired, current, updated, ready, available int32
	// observed says that the numbers are about the present spec.
	observed bool
	// manual says that pods are replaced only when somebody deletes them.
	manual bool
	// minReady is how long a pod must have been ready to be available.
	minReady time.Duration
}

func (c *Client) judgeEach(ctx context.Context, workloads []Workload, judge func(Workload, workloadStatus) error) error {
	for _, w := range workloads {
		switch status, err := c.workloadStatus(ctx, w); {
		case apierrors.IsNotFound(err) && w.Optional:
		case apierrors.IsNotFound(err):
			return fault.Wait("%s is not installed", w)
		case err != nil:
			return fmt.Errorf("read %s: %w", w, err)
		default:
			if err := judge(w, status); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Client) workloadStatus(ctx context.Context, w Workload) (workloadStatus, error) {
	switch w.Kind {
	case Deployment:
		d, err := c.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return workloadStatus{}, err
		}
		return workloadStatus{
			ObjectMeta: d.ObjectMeta, selector: d.Spec.Selector, desired: *cmp.Or(d.Spec.Replicas, new(int32(1))),
			current: d.Status.Replicas, updated: d.Status.UpdatedReplicas, ready: d.Status.ReadyReplicas, available: d.Status.AvailableReplicas,
			observed: d.Status.ObservedGeneration >= d.Generation, manual: d.Spec.Paused,
			minReady: time.Duration(d.Spec.MinReadySeconds) * time.Second,
		}, nil
	case StatefulSet:
		s, err := c.AppsV1().StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return workloadStatus{}, err
		}
		return workloadStatus{
			ObjectMeta: s.ObjectMeta, selector: s.Spec.Selector, desired: *cmp.Or(s.Spec.Replicas, new(int32(1))),
			current: s.Status.Replicas, updated: s.Status.UpdatedReplicas, ready: s.Status.ReadyReplicas, available: s.Status.AvailableReplicas,
			observed: s.Status.ObservedGeneration >= s.Generation, manual: s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
			minReady: time.Duration(s.Spec.MinReadySeconds) * time.Second,
		}, nil
	}
	d, err := c.AppsV1().DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return workloadStatus{}, err
	}
	return workloadStatus{
		ObjectMeta: d.ObjectMeta, selector: d.Spec.Selector, desired: d.Status.DesiredNumberScheduled,
		current: d.Status.CurrentNumberScheduled, updated: d.Status.UpdatedNumberScheduled, ready: d.Status.NumberReady, available: d.Status.NumberAvailable,
		observed: d.Status.ObservedGeneration >= d.Generation, manual: d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
		minReady: time.Duration(d.Spec.MinReadySeconds) * time.Second,
	}, nil
}

// podsOf lists a workload's pods, newest first. It leaves out those that were evicted or have ended.
func (c *Client) podsOf(ctx context.Context, w Workload, status workloadStatus) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	pages := pager.New(listWatch(c.CoreV1().Pods(w.Namespace), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(status.selector)}).ListWithContext)
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		if PodReady(pod) { // a DaemonSet may have thousands, of which only these fields matter
			kept := corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions}
			for _, container := range pod.Status.ContainerStatuses {
				kept.ContainerStatuses = append(kept.ContainerStatuses, corev1.ContainerStatus{RestartCount: container.RestartCount})
			}
			pod.ManagedFields, pod.Spec, pod.Status = nil, corev1.PodSpec{NodeName: pod.Spec.NodeName}, kept
		}
		if pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			pods = append(pods, pod)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", w, err)
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, nil
}

// failure returns why a workload that lacks some ready pods doesn't work, or nil if it does.
func (c *Client) failure(ctx context.Context, w Workload, status workloadStatus, all []*corev1.Pod) error {
	pods := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(pods) == 0 {
		return c.whyNoPods(ctx, w, status, all)
	}
	if !slices.ContainsFunc(pods, stuck) {
		return nil
	}
	reporting, err := c.reportingNodes(ctx)
	if err != nil {
		return err
	}
	lost := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && !reporting[pod.Spec.NodeName] }
	if w.Kind == DaemonSet { // its pod serves only its own node
		pods = slices.DeleteFunc(pods, lost)
	}
	culprit := blame(pods, lost)
	switch {
	case culprit == nil:
		return nil
	case lost(culprit):
		return fault.Wait("pod %s/%s is on the node %s, which has stopped reporting", culprit.Namespace, culprit.Name, culprit.Spec.NodeName).
			Hint("kubectl describe node %s", culprit.Spec.NodeName)
	}
	return c.PodTrouble(ctx, culprit)
}

// blame returns the stuck pod that shows a workload to be failing, or nil. Pods come newest first.
func blame(pods []*corev1.Pod, lost func(*corev1.Pod) bool) *corev1.Pod {
	revision := func(pod *corev1.Pod) string {
		return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	rolling := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return revision(pod) != revision(pods[0]) })
	var stuckPods []*corev1.Pod
	for _, pod := range pods {
		if !stuck(pod) {
			continue
		}
		if rolling && revision(pod) == revision(pods[0]) && !lost(pod) {
			return pod
		}
		stuckPods = append(stuckPods, pod)
	}
	if 2*len(stuckPods) > len(pods) {
		return stuckPods[0]
	}
	return nil
}

// whyNoPods tells the moment between an old pod and its replacement from a lasting lack of pods.
func (c *Client) whyNoPods(ctx context.Context, w Workload, status workloadStatus, terminating []*corev1.Pod) error {
	if len(terminating) > 0 {
		pod := terminating[0]
		if time.Since(pod.DeletionTimestamp.Time) < readyGrace {
			return nil
		}
		return fault.Wait("pod %s/%s is stuck terminating, and has no replacement", pod.Namespace, pod.Name).
			Hint("kubectl describe node %s", pod.Spec.NodeName)
	}
	if time.Since(status.CreationTimestamp.Time) < readyGrace {
		return nil
	}
	refusal, err := c.creationRefused(ctx, w, status)
	if refusal == "" {
		return err
	}
	return fault.Wait("its pods can't be created: %s", Brief(refusal)).
		Hint("kubectl -n %s describe %s %s", w.Namespace, strings.ToLower(string(w.Kind)), w.Name)
}

// creationRefused returns the message with which a quota or an admission rule refuses a workload's
// pods, or "". A Deployment has it as a condition, and the other kinds only as an event.
func (c *Client) creationRefused(ctx context.Context, w Workload, status workloadStatus) (string, error) {
	if w.Kind != Deployment {
		if event := c.lastEvent(ctx, w.Namespace, status.UID); event.Reason == "FailedCreate" {
			return event.Message, nil
		}
		return "", nil
	}
	deployment, err := c.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.Message, nil
		}
	}
	return "", nil
}

// reportingNodes returns the nodes whose kubelets are heard from. They need not be Ready: no node
// is, until the pod network's own pod works.
func (c *Client) reportingNodes(ctx context.Context) (map[string]bool, error) {
	nodes, err := c.CachedNodes().List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	reporting := map[string]bool{}
	for _, node := range nodes {
		reporting[node.Name] = readyCondition(node).Status != corev1.ConditionUnknown
	}
	return reporting, nil
}
