package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

const (
	// readyGrace is how long a pod may report an error, or run without being ready, before it
	// counts as stuck. Pods do both for some seconds whenever a node joins or a workload rolls.
	readyGrace = 45 * time.Second
	// startGrace is the same for a pod that reports nothing: it may be pulling a large image.
	startGrace = 5 * time.Minute
	// crashLoop is the number of restarts from which a crash counts at once. A container with no
	// readiness probe is ready for a moment at each restart, so it would never use up readyGrace.
	crashLoop = 3

	// The API server gets a log from the pod's kubelet, which may not answer.
	logTimeout = 3 * time.Second
	logLines   = 5
)

// PodTrouble says why a pod is not ready, in the words of Kubernetes or of the pod's own program.
// It returns nil for a pod that is ready, is being deleted, or is starting in the ordinary way.
//
// An error in the pod's status is returned at once, though it may pass. Logs and events are quoted
// where the client may read them. A kubelet's credentials may not.
func (c *Client) PodTrouble(ctx context.Context, pod *corev1.Pod) error {
	if PodReady(pod) || pod.DeletionTimestamp != nil {
		return nil
	}
	name := pod.Namespace + "/" + pod.Name
	if message, ok := unschedulable(pod); ok {
		return fault.Wait("pod %s is Pending: %s", name, Brief(message)).
			Hint("compare its nodeSelector, tolerations and requests with the nodes")
	}
	for _, container := range containerStatuses(pod) {
		if reportsError(container) {
			return c.containerError(ctx, pod, container)
		}
	}
	if time.Since(unreadySince(pod)) < readyGrace {
		return nil
	}

	// A failed probe, sandbox or mount shows only as an event.
	var said []string
	event := c.lastEvent(ctx, pod.Namespace, pod.UID)
	if event.Type == corev1.EventTypeWarning || event.Message != "" && stuck(pod) {
		said = append(said, Brief(event.Message))
	}
	if len(said) == 0 && !stuck(pod) {
		return nil
	}
	for _, container := range containerStatuses(pod) {
		if !container.Ready && container.State.Running != nil {
			said = append(said, c.logTail(ctx, pod, container.Name, false))
			return fault.Wait("pod %s, container %s: not ready%s", name, container.Name, details(said...)).
				Hint("kubectl -n %s logs %s -c %s", pod.Namespace, pod.Name, container.Name)
		}
	}
	return fault.Wait("pod %s has not started%s", name, details(append(said, Brief(pod.Status.Message))...)).
		Hint("kubectl -n %s describe pod %s", pod.Namespace, pod.Name)
}

// PodReady reports whether a pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// stuck reports whether a pod has been unready for longer than an ordinary start takes.
func stuck(pod *corev1.Pod) bool {
	if PodReady(pod) {
		return false
	}
	grace := startGrace
	if _, ok := unschedulable(pod); ok {
		grace = readyGrace
	}
	for _, container := range containerStatuses(pod) {
		if reportsError(container) && container.State.Running == nil && container.RestartCount >= crashLoop {
			return true
		}
		if reportsError(container) {
			grace = readyGrace
		}
	}
	// Started is false until a startup probe has passed.
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return !c.Ready && c.State.Running != nil && (c.Started == nil || *c.Started)
	}) {
		grace = readyGrace
	}
	return time.Since(unreadySince(pod)) >= grace
}

// unreadySince returns the time from which a pod should have been ready. That leaves out the
// pulling of its images and the initial delay of its readiness probes.
func unreadySince(pod *corev1.Pod) time.Time {
	times := []time.Time{pod.CreationTimestamp.Time, podCondition(pod, corev1.PodReady).LastTransitionTime.Time}
	for _, status := range pod.Status.ContainerStatuses {
		// A crash must not start the clock again. A reboot does.
		if status.State.Running == nil || lastCrash(status) != nil {
			continue
		}
		started := status.State.Running.StartedAt.Time
		for _, container := range pod.Spec.Containers {
			if container.Name == status.Name && container.ReadinessProbe != nil {
				started = started.Add(time.Duration(container.ReadinessProbe.InitialDelaySeconds) * time.Second)
			}
		}
		times = append(times, started)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func unschedulable(pod *corev1.Pod) (message string, ok bool) {
	condition := podCondition(pod, corev1.PodScheduled)
	return condition.Message, condition.Status == corev1.ConditionFalse
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// lastCrash returns how a container last ended, unless it finished its work or its node rebooted.
func lastCrash(container corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	switch {
	case ended == nil, ended.Reason == "Unknown", ended.Reason == "ContainerStatusUnknown":
		return nil
	case ended == container.State.Terminated && ended.ExitCode == 0:
		return nil
	}
	// An earlier exit with 0 counts: a program that a liveness probe stops may exit cleanly.
	return ended
}

func reportsError(container corev1.ContainerStatus) bool {
	waiting := container.State.Waiting
	return !container.Ready && (lastCrash(container) != nil || waiting != nil && waiting.Message != "")
}

func (c *Client) containerError(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus) error {
	where := fmt.Sprintf("pod %s/%s, container %s", pod.Namespace, pod.Name, container.Name)
	waiting, crash := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{}), lastCrash(container)
	switch {
	case strings.Contains(waiting.Reason, "Image"):
		return fault.Wait("%s: %s: %s", where, waiting.Reason, Brief(waiting.Message)).
			Hint("check that the nodes can pull %s, or name a mirror under containerd.mirrors", container.Image)
	case crash == nil, waiting.Message != "" && waiting.Reason != "CrashLoopBackOff":
		return fault.Wait("%s: %s: %s", where, waiting.Reason, Brief(waiting.Message)).
			Hint("kubectl -n %s describe pod %s", pod.Namespace, pod.Name)
	}
	previous, flag := container.State.Terminated == nil, ""
	if previous {
		flag = " --previous"
	}
	said := Brief(crash.Message)
	if said == "" {
		said = c.logTail(ctx, pod, container.Name, previous)
	}
	reason := crash.Reason
	if reason == "Error" || reason == "Completed" { // these only repeat the exit code, unlike OOMKilled
		reason = ""
	}
	return fault.Wait("%s: exited with %d%s", where, crash.ExitCode, details(reason, said)).
		Hint("kubectl -n %s logs %s -c %s%s", pod.Namespace, pod.Name, container.Name, flag)
}

// logTail quotes the end of a container's log, or returns "" if that can't be read.
func (c *Client) logTail(ctx context.Context, pod *corev1.Pod, container string, previous bool) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log, err := c.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
		Container: container, Previous: previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(64 << 10)),
	}).DoRaw(ctx)
	tail := Brief(string(log))
	if err != nil || tail == "" {
		return ""
	}
	return "its log ends: " + tail
}

// lastEvent returns an object's newest event, or an empty one if none can be read.
func (c *Client) lastEvent(ctx context.Context, namespace string, object types.UID) corev1.Event {
	events, err := c.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(object)).String(),
	})
	if err != nil || len(events.Items) == 0 {
		return corev1.Event{}
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
}

// details returns ": A; B" for those of its parts that are not empty.
func details(parts ...string) string {
	if parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" }); len(parts) == 0 {
		return ""
	}
	return ": " + strings.Join(parts, "; ")
}

// Brief makes one line of a message from an object's status, which may be pages of a tool's output.
func Brief(message string) string {
	const most = 600
	// Secrets are masked first, since one that has been cut in two is no longer recognised.
	line := []rune(strings.Join(strings.Fields(redact.Secrets(message)), " "))
	if len(line) > most {
		return string(line[:most/2]) + " ... " + string(line[len(line)-most/2:])
	}
	return string(line)
}
