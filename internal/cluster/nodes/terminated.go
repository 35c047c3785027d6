package nodes

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// Cleaner deletes the Nodes of terminated instances, which frees their names. It asks EC2 only about
// Nodes that look dead, so a healthy cluster of any size costs no call.
type Cleaner struct {
	Kube       *kube.Client
	Cache      *kube.Cache[*corev1.Node]
	Terminated instances.TerminatedFunc
	// Region is the one that Terminated asks. An instance of another region would be missing from EC2's
	// answer even while it runs.
	Region string

	asked         time.Time
	terminatedIDs map[string]bool
}

// Check finds the Nodes to delete.
func (c *Cleaner) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	var finding engine.Finding
	nodes, err := c.Cache.List(ctx)
	if err != nil {
		return finding, fmt.Errorf("list the Nodes: %w", err)
	}
	suspects, ask := map[string]time.Time{}, false
	for _, node := range nodes {
		if id, since, ok := c.suspect(node); ok {
			suspects[id], ask = node.CreationTimestamp.Time, ask || instances.DueToAsk(c.asked, since)
		}
	}
	if ask {
		if c.terminatedIDs, err = c.Terminated(ctx, suspects); err != nil {
			return finding, err
		}
		c.asked = time.Now()
	}
	for _, node := range nodes {
		if id, _, ok := c.suspect(node); ok && c.terminatedIDs[id] {
			finding.Also(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
				// The UID precondition protects a new Node that has taken the same name.
				err := c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
				if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
					return fmt.Errorf("delete the Node %s: %w", node.Name, err)
				}
				delete(c.terminatedIDs, id)
				return nil
			}), "delete the Node %s: %s is terminated", node.Name, id))
		}
	}
	finding.Note = fmt.Sprintf("%d registered", len(nodes))
	return finding, nil
}

// suspect returns the instance of a Node that is not Ready or is cordoned. A Node stays Ready for
// most of a minute after its instance is terminated, but one that had notice was cordoned first.
func (c *Cleaner) suspect(node *corev1.Node) (id string, since time.Time, ok bool) {
	ready, since := kube.NodeReady(node)
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeUnschedulable && taint.TimeAdded != nil && taint.TimeAdded.After(since) {
			since = taint.TimeAdded.Time
		}
	}
	place, isAWS := strings.CutPrefix(node.Spec.ProviderID, "aws:///")
	zone, id, _ := strings.Cut(place, "/")
	ours := isAWS && strings.HasPrefix(zone, c.Region) && strings.HasPrefix(id, "i-")
	return id, since, ours && node.DeletionTimestamp == nil && (!ready || node.Spec.Unschedulable)
}
