package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const (
	// suspectFor is how long after it got a new pod a node's failure is blamed on that pod.
	suspectFor = 5 * time.Minute
	// mostPodsAtOnce spares the API servers, from which each new kube-proxy or Calico lists much of the cluster.
	mostPodsAtOnce = 50
)

// ErrUnderWay says that nothing is left but the update of a seamless workload, whose first new pod is available,
// and none of whose new pods has had trouble.
var ErrUnderWay = errors.New("an update is under way")

// underWay is ErrUnderWay in the words of another error.
type underWay struct{ error }

func (underWay) Is(target error) bool { return target == ErrUnderWay }

// Settled returns nil once each workload has observed its spec, has all its pods updated and available,
// and is healthy. Pods on nodes that are not Ready don't count, unless the node failed just after it got
// its new pod.
//
// The error is a failure, by [fault.Failed], if a new pod keeps crashing or can't get its image. Any
// other may be mere slowness. progress changes whenever an old pod has been replaced.
func (c *Client) Settled(ctx context.Context, workloads ...Workload) (progress string, err error) {
	var left []string
	for _, w := range workloads {
		unsettled := c.judgeEach(ctx, []Workload{w}, func(w Workload, status workloadStatus) error {
			// Unlike the number of ready pods, this doesn't move as a pod crashes or a node joins.
			if old := status.current - status.updated; old > 0 && !status.manual {
				left = append(left, fmt.Sprintf("%s: %d to replace", w.Name, old))
			}
			return c.settled(ctx, w, status)
		})
		if err == nil || unsettled != nil && errors.Is(err, ErrUnderWay) || fault.Failed(unsettled) && !fault.Failed(err) {
			err = unsettled
		}
	}
	return strings.Join(left, ", "), err
}

func (c *Client) settled(ctx context.Context, w Workload, status workloadStatus) error {
	switch {
	case !status.observed:
		return fault.Wait("the controller manager has not seen the change to %s yet", w)
	case status.manual:
		return c.WorkloadHealth(ctx, w)
	case status.updated >= max(status.desired, status.current) && min(status.ready, status.available) >= status.desired:
		return nil
	}
	u, err := c.updateOf(ctx, w, status)
	if err != nil {
		return err
	}
	if len(u.old) == 0 && u.accounted(status) && len(u.good) > 0 {
		return c.WorkloadHealth(ctx, w)
	}
	count := fmt.Sprintf("%s has %d of %d pods updated and available", w, len(u.good), status.desired)
	if at := slices.IndexFunc(u.starting, broken); at >= 0 {
		return fault.Fail("%s: %w", count, c.PodTrouble(ctx, u.starting[at]))
	}
	if pod := u.suspect; pod != nil {
		node := pod.Spec.NodeName
		trouble := cmp.Or(c.PodTrouble(ctx, pod), error(fault.Wait("its pod is %s", pod.Name)))
		return fault.Wait("%s: the node %s stopped being Ready after it got the new one: %w", count, node, trouble).Hint("kubectl describe node %s", node)
	}
	for _, pod := range u.starting {
		if trouble := c.PodTrouble(ctx, pod); trouble != nil {
			return fault.Wait("%s: %w", count, trouble)
		}
	}
	if len(u.starting) == 0 {
		if refusal, _ := c.creationRefused(ctx, w, status); refusal != "" { // without the reason, the count is still true
			return fault.Wait("%s: its pods can't be created: %s", count, Brief(refusal))
		}
	}
	if w.Seamless && len(u.good) > 0 && !slices.ContainsFunc(u.starting, restarted) {
		return underWay{fault.Wait("%s", count)}
	}
	return fault.Wait("%s", count)
}

func restarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(containerStatuses(pod), func(container corev1.ContainerStatus) bool { return container.RestartCount > 0 })
}

// broken reports whether a pod has failed for longer than an ordinary start explains.
func broken(pod *corev1.Pod) bool {
	return stuck(pod) && slices.ContainsFunc(containerStatuses(pod), func(container corev1.ContainerStatus) bool {
		return reportsError(container) && container.State.Running == nil && (lastCrash(container) == nil || container.RestartCount >= crashLoop)
	})
}

// DuePods returns the old pods to delete now, for a workload's update to go on. atOnce says how many of a
// DaemonSet's pods may be replaced at a time.
//
// A DaemonSet counts a dead node against maxUnavailable, so one such node stops its update for good. A
// StatefulSet never replaces a pod that isn't ready, even once the template that broke it is taken back.
func (c *Client) DuePods(ctx context.Context, w Workload, atOnce func(pods int) int) (due []*corev1.Pod, err error) {
	if w.Kind == Deployment {
		return nil, nil
	}
	w.Optional = true
	err = c.judgeEach(ctx, []Workload{w}, func(w Workload, status workloadStatus) error {
		if !status.observed || status.manual || status.updated >= status.current {
			return nil
		}
		u, err := c.updateOf(ctx, w, status)
		if err != nil || u.suspect != nil || slices.ContainsFunc(u.starting, stuck) {
			return err
		}
		unavailable := slices.IndexFunc(u.old, func(pod *corev1.Pod) bool { return !available(pod, status.minReady) })
		switch desired := int(status.desired); {
		case w.Kind == StatefulSet && unavailable >= 0 && stuck(u.old[unavailable]) && len(u.starting)+u.stopping == 0:
			due = u.old[unavailable : unavailable+1]
		case w.Kind == DaemonSet && unavailable < 0:
			due = u.old[:min(u.room(desired, atOnce(desired)), len(u.old))]
		}
		return nil
	})
	return due, err
}

// update is a workload's pods, sorted by how far its update has come with each.
type update struct {
	// good and starting have the present template, and are available or not. old have an earlier one.
	good, starting, old []*corev1.Pod
	// suspect is a new pod of a DaemonSet whose node then stopped being Ready.
	suspect *corev1.Pod
	// stopping counts the pods on Ready nodes that are being deleted.
	stopping int
	// excused counts the replicas that are on nodes which are not Ready for reasons of their own.
	excused int
}

// accounted reports whether every replica is there, and none is starting.
func (u update) accounted(status workloadStatus) bool {
	return u.suspect == nil && len(u.good)+len(u.old)+u.excused >= int(status.desired)
}

// room returns how many more of a DaemonSet's pods may be replaced now. The first goes alone, and after it
// no more go at once than have come up well.
func (u update) room(desired, atOnce int) int {
	replacing := max(desired-len(u.good)-len(u.old)-u.excused, len(u.starting), u.stopping)
	if u.excused == 0 {
		replacing = max(replacing, 1) // the controller manager is about to take one
	}
	return max(min(atOnce, max(len(u.good), 1), mostPodsAtOnce)-replacing, 0)
}

func (c *Client) updateOf(ctx context.Context, w Workload, status workloadStatus) (u update, err error) {
	label, hash, err := c.templateHash(ctx, w, status)
	if err != nil {
		return u, fmt.Errorf("list the revisions of %s: %w", w, err)
	}
	pods, err := c.podsOf(ctx, w, status)
	if err != nil {
		return u, err
	}
	nodes, err := c.CachedNodes().List(ctx)
	if err != nil {
		return u, fmt.Errorf("list the nodes: %w", err)
	}
	downSince, heard := map[string]time.Time{}, map[string]bool{}
	for _, node := range nodes {
		if ready, since := NodeReady(node); !ready {
			downSince[node.Name] = since
			// A seamless pod can take its node down only by cutting it off, and then no word of trouble gets out.
			heard[node.Name] = w.Seamless && revision.ReportOf(node.Annotations).Trouble != ""
		}
	}
	for _, pod := range pods {
		node := cmp.Or(pod.Spec.NodeName, pinnedNode(pod))
		since, down := downSince[node]
		updated, deleted := pod.Labels[label] == hash, pod.DeletionTimestamp != nil
		lasted := since.Sub(pod.CreationTimestamp.Time)
		switch {
		case down && w.Kind == DaemonSet && updated && !deleted && lasted > 0 && lasted < suspectFor && !heard[node]:
			u.suspect, u.starting = pod, append(u.starting, pod)
		case down && (w.Kind != Deployment || updated && !deleted): // a Deployment replaces the others at once
			u.excused++
		case down:
		case deleted:
			u.stopping++
		case !updated:
			u.old = append(u.old, pod)
		case available(pod, status.minReady):
			u.good = append(u.good, pod)
		default:
			u.starting = append(u.starting, pod)
		}
	}
	return u, nil
}

// pinnedNode returns the node that a DaemonSet has made a pod for, which the scheduler may not have bound it to.
func pinnedNode(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func available(pod *corev1.Pod, minReady time.Duration) bool {
	return PodReady(pod) && time.Since(podCondition(pod, corev1.PodReady).LastTransitionTime.Time) >= minReady
}

// templateHash returns the label, and its value, of the pods that have a workload's present template.
func (c *Client) templateHash(ctx context.Context, w Workload, status workloadStatus) (label, hash string, err error) {
	selector := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(status.selector)}
	if w.Kind == Deployment {
		const number = "deployment.kubernetes.io/revision"
		sets, err := c.AppsV1().ReplicaSets(w.Namespace).List(ctx, selector)
		if err != nil {
			return "", "", err
		}
		for _, set := range sets.Items {
			if metav1.IsControlledBy(&set, &status.ObjectMeta) && set.Annotations[number] == status.Annotations[number] {
				hash = set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
			}
		}
		return appsv1.DefaultDeploymentUniqueLabelKey, hash, nil
	}
	history, err := c.AppsV1().ControllerRevisions(w.Namespace).List(ctx, selector)
	if err != nil {
		return "", "", err
	}
	// A template that comes back gets the highest number again.
	var newest appsv1.ControllerRevision
	for _, template := range history.Items {
		if metav1.IsControlledBy(&template, &status.ObjectMeta) && template.Revision > newest.Revision {
			newest = template
		}
	}
	if newest.Name == "" {
		return "", "", fault.Wait("it has none yet")
	}
	if w.Kind == StatefulSet {
		return appsv1.StatefulSetRevisionLabel, newest.Name, nil
	}
	return appsv1.ControllerRevisionHashLabelKey, newest.Labels[appsv1.ControllerRevisionHashLabelKey], nil
}
