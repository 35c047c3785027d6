package rollout

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// This file reads the Nodes' reports, and writes their orders.

const concurrentOrders = 8

func (d *Director) listNodes(ctx context.Context) ([]Node, error) {
	objects, err := d.Kube.CachedNodes().List(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	return d.nodes.Of(objects, nodeOf), nil
}

func nodeOf(object *corev1.Node) Node {
	n := Node{
		Name: object.Name, Address: kube.InternalIP(object), Created: object.CreationTimestamp.Time, Kubelet: revision.Plain(object.Status.NodeInfo.KubeletVersion),
		Order: revision.OrderOf(object.Annotations), Report: revision.ReportOf(object.Annotations),
	}
	n.Ready, _ = kube.NodeReady(object)
	_, n.ControlPlane = object.Labels[kubeadm.ControlPlaneRole]
	if candidate, ok := instances.CandidateOf(object); ok {
		n.Instance = candidate.ID
	}
	// A node writes these as it likes, and they go into the state.
	turn := &n.Report.Turn
	for _, text := range []*string{&turn.Why, &turn.Hint, &n.Report.Trouble} {
		*text = rendezvous.Shorten(*text, 1000)
	}
	turn.Stage, turn.Etcd = revision.Stage(rendezvous.Shorten(string(turn.Stage), 20)), revision.Plain(turn.Etcd)
	return n
}

// deliver writes the orders that their Nodes lack.
func (d *Director) deliver(ctx context.Context) error {
	if len(d.state.Orders) == 0 {
		return nil
	}
	nodes, err := d.Kube.CachedNodes().List(ctx)
	var writes errgroup.Group
	writes.SetLimit(concurrentOrders)
	for name, given := range d.state.Orders {
		if node := kube.Find(nodes, name); node != nil && revision.OrderOf(node.Annotations) != given.Order {
			writes.Go(func() error { return d.order(ctx, name, given.Order) })
		}
	}
	return cmp.Or(err, writes.Wait())
}

func (d *Director) order(ctx context.Context, name string, order revision.Order) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := d.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil || !Supersedes(order, revision.OrderOf(live.Annotations)) {
			return err
		}
		return d.Kube.AnnotateNode(ctx, name, live.ResourceVersion, revision.OrderAnnotation, revision.Annotation(order))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("give %s its order: %w", name, err)
	}
	return nil
}

// Supersedes reports whether an order may replace the one on a Node. A steward that has lost the Lease,
// and doesn't know it yet, must not bring back an order that its successor has withdrawn.
func Supersedes(order, present revision.Order) bool {
	return order.ID > present.ID || order.ID == present.ID && order.Withdrawn && !present.Withdrawn
}

// freeTurn ends a control plane's turn at a rollout if its Node is gone, or says that the turn is over.
func (d *Director) freeTurn(ctx context.Context) error {
	holder, err := d.Kube.TurnHolder(ctx)
	if err != nil || holder.Purpose != kube.ForRollout {
		return err
	}
	live, err := d.Kube.CoreV1().Nodes().Get(ctx, holder.Node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !revision.ReportOf(live.Annotations).Turn.Stage.Active() {
		return d.Kube.EndTurn(ctx, holder)
	}
	return err
}
