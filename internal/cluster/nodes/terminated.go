package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// disruptedPause is the least time between questions while a zone is disrupted, when each takes many calls.
const disruptedPause = 20 * time.Second

// Cleaner deletes the Nodes of terminated instances, which frees their names, and their pods. It asks
// EC2 only about Nodes that look dead, so a healthy cluster of any size costs one call for each steward.
type Cleaner struct {
	Kube       *kube.Client
	Terminated instances.TerminatedFunc
	// Region is the one that Terminated asks. An instance of another region would be missing from EC2's
	// answer even while it runs.
	Region string

	asked         time.Time
	terminatedIDs map[string]bool
	// disruption is why EC2 would not describe some of the instances when it was last asked.
	disruption error
}

// Check finds the Nodes to delete.
func (c *Cleaner) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	var finding engine.Finding
	nodes, err := c.Kube.CachedNodes().List(ctx)
	if err != nil {
		return finding, fmt.Errorf("list the Nodes: %w", err)
	}
	byZone, due := map[string]map[string]time.Time{}, false
	for _, node := range nodes {
		if instance, since, ok := c.suspect(node); ok {
			if byZone[instance.Zone] == nil {
				byZone[instance.Zone] = map[string]time.Time{}
			}
			byZone[instance.Zone][instance.ID], due = node.CreationTimestamp.Time, due || instances.DueToAsk(c.asked, since)
		}
	}
	if due && (c.disruption == nil || time.Since(c.asked) >= disruptedPause) {
		if err := c.ask(ctx, byZone); err != nil {
			return finding, err
		}
	}
	if c.disruption != nil && len(byZone) > 0 {
		finding.Warning = "some Nodes that look dead are kept: " + c.disruption.Error()
	}
	for _, node := range nodes {
		if instance, _, ok := c.suspect(node); ok && c.terminatedIDs[instance.ID] {
			id := instance.ID
			finding.Also(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
				err := c.deleteNode(ctx, node)
				if err == nil {
					delete(c.terminatedIDs, id)
				}
				return err
			}), "delete the Node %s: %s is terminated", node.Name, id))
		}
	}
	finding.Note = fmt.Sprintf("%d registered", len(nodes))
	return finding, nil
}

// deleteNode also deletes the Node's pods. Kubernetes would take another minute to do that, and only
// then replace them.
func (c *Cleaner) deleteNode(ctx context.Context, node *corev1.Node) error {
	// The pods are listed first, and the deletions name UIDs, since a new Node may take the same name.
	pods, err := c.Kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
	if err == nil {
		err = c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("delete the Node %s: %w", node.Name, err)
	}
	for _, pod := range pods.Items {
		// A Job's pods are left to Kubernetes, which records why they ended for the Job's failure policy.
		if owner := metav1.GetControllerOf(&pod); pod.Spec.NodeName == node.Name && owner != nil && owner.Kind != "Job" {
			now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
			_ = c.Kube.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, now) // Kubernetes deletes what is left
		}
	}
	return nil
}

// ask asks zone by zone, so that the many dead Nodes of a disrupted zone don't hide those of the others.
func (c *Cleaner) ask(ctx context.Context, byZone map[string]map[string]time.Time) error {
	c.terminatedIDs, c.disruption = map[string]bool{}, nil
	for _, suspects := range byZone {
		terminated, err := c.Terminated(ctx, suspects)
		if err != nil && !errors.Is(err, ec2.ErrDisrupted) {
			return err
		}
		maps.Copy(c.terminatedIDs, terminated)
		c.disruption = cmp.Or(c.disruption, err)
	}
	c.asked = time.Now()
	return nil
}

// suspect returns the instance of a Node that is not Ready or is cordoned. A Node stays Ready for
// most of a minute after its instance is terminated, but one that had notice was cordoned first. And
// a new steward suspects every control plane once: it may have taken over from one, or restored the cluster.
func (c *Cleaner) suspect(node *corev1.Node) (instance instances.Candidate, since time.Time, ok bool) {
	ready, since := kube.NodeReady(node)
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && taint.TimeAdded.After(since) {
			since = taint.TimeAdded.Time
		}
	}
	_, controlPlane := node.Labels[kubeadm.ControlPlaneRole]
	if ready && !node.Spec.Unschedulable && !controlPlane {
		return instance, since, false
	}
	instance, isAWS := instances.CandidateOf(node)
	ours := isAWS && strings.HasPrefix(instance.Zone, c.Region)
	doubted := controlPlane && (c.asked.IsZero() || c.terminatedIDs[instance.ID])
	return instance, since, ours && node.DeletionTimestamp == nil && (!ready || node.Spec.Unschedulable || doubted)
}
