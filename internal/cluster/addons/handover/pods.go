package handover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// ArgoAnswers returns nil once Argo CD can compare an Application with Git.
func (c Cluster) ArgoAnswers(ctx context.Context) error {
	for _, needed := range []struct {
		namespace, name string
		// optional ones may have been replaced by something of another name.
		optional bool
	}{
		{addons.ArgoNamespace, addons.ArgoRepoServer, false},
		{addons.ArgoNamespace, addons.ArgoRedis, true},
		{metav1.NamespaceSystem, coreDNS, true},
	} {
		deployment, err := c.Client.AppsV1().Deployments(needed.namespace).Get(ctx, needed.name, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		switch {
		case missing && needed.optional:
		case missing:
			return fault.Wait("%s is not installed yet", needed.name)
		case err != nil:
			return fmt.Errorf("read the Deployment %s: %w", needed.name, err)
		case deployment.Status.ReadyReplicas == 0:
			if trouble := c.troubleIn(ctx, needed.namespace, metav1.FormatLabelSelector(deployment.Spec.Selector)); trouble != nil {
				return fmt.Errorf("%s is not ready: %w", needed.name, trouble)
			}
			return fault.Wait("%s is not ready yet", needed.name)
		}
	}
	return nil
}

func (c Cluster) troubleIn(ctx context.Context, namespace, selector string) error {
	pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("list the pods of %s: %w", namespace, err)
	}
	return podTrouble(pods.Items)
}

// podTrouble returns, in Kubernetes' own words, why the first pod that is stuck is so. It returns
// nil for pods that are only starting.
func podTrouble(pods []corev1.Pod) error {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return fault.Wait("pod %s/%s is Pending: %s", pod.Namespace, pod.Name, brief(condition.Message)).
					Hint("compare its nodeSelector, tolerations and requests with the nodes")
			}
		}
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if err := containerTrouble(pod, container); err != nil {
				return err
			}
		}
	}
	return nil
}

func containerTrouble(pod corev1.Pod, container corev1.ContainerStatus) error {
	where := fmt.Sprintf("pod %s/%s, container %s", pod.Namespace, pod.Name, container.Name)
	waiting := cmp.Or(container.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	switch {
	case container.Ready:
		return nil
	case strings.Contains(waiting.Reason, "Image"):
		return fault.Wait("%s: %s: %s", where, waiting.Reason, brief(waiting.Message)).
			Hint("check that the nodes can pull %s, or name a mirror under containerd.mirrors", container.Image)
	case ended != nil && ended.ExitCode != 0:
		return fault.Wait("%s: exited with %d: %s", where, ended.ExitCode, brief(cmp.Or(ended.Message, ended.Reason))).
			Hint("kubectl -n %s logs %s -c %s", pod.Namespace, pod.Name, container.Name)
	case waiting.Message != "":
		return fault.Wait("%s: %s: %s", where, waiting.Reason, brief(waiting.Message))
	}
	return nil
}

// brief makes one line of another program's message, which may be pages of a tool's output.
func brief(message string) string {
	const most = 600
	line := []rune(strings.Join(strings.Fields(message), " "))
	if len(line) > most {
		return string(line[:most/2]) + " ... " + string(line[len(line)-most/2:])
	}
	return string(line)
}
