package kube

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// TurnLease is the Lease in kube-system that lets one control plane be disturbed at a time.
	TurnLease = "nodeboot-turn"

	purposeAnnotation = "nodeboot/purpose"
	formatAnnotation  = "nodeboot/format"
	turnFormat        = "1"
)

// The purposes of a turn.
const (
	ForRollout = "rollout"
	ForRenewal = "renewal"
	ForLeaving = "leaving"
)

// Turn is one control plane's right to restart or to leave. The zero Turn is nobody's.
type Turn struct{ Node, Purpose string }

// String says who has the turn and for what, as a clause for a message.
func (t Turn) String() string {
	switch t.Purpose {
	case ForRollout:
		return t.Node + " has its turn in a rollout"
	case ForRenewal:
		return t.Node + " is renewing its certificates"
	case ForLeaving:
		return t.Node + " is leaving etcd"
	}
	if t.Node == "" {
		return "no control plane has the turn"
	}
	return t.Node + " holds the Lease " + TurnLease
}

// TakeTurn takes the turn for a length of time, or until EndTurn if that is 0, and returns whoever has
// it now. A node that has it for another purpose doesn't get it. Unlike leadership, a turn needs no
// renewing, so it lasts while its holder's API server restarts.
func (c *Client) TakeTurn(ctx context.Context, turn Turn, length time.Duration) (holder Turn, err error) {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	lease, err := leases.Get(ctx, TurnLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: TurnLease}}
		_, err = leases.Create(ctx, heldBy(lease, turn, length), metav1.CreateOptions{})
	} else if err == nil {
		switch holder := holderOf(lease); {
		case holder != Turn{} && holder != turn:
			return holder, nil
		case holder == turn && length == 0 && lease.Spec.LeaseDurationSeconds == nil:
			return turn, nil // there is nothing to extend
		}
		_, err = leases.Update(ctx, heldBy(lease, turn, length), metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return c.TakeTurn(ctx, turn, length) // another was quicker: learn which
	}
	if err != nil {
		return Turn{}, err
	}
	return turn, nil
}

// EndTurn gives the turn up, if that node still has it for that purpose.
func (c *Client) EndTurn(ctx context.Context, turn Turn) error {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	lease, err := leases.Get(ctx, TurnLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || holderOf(lease) != turn {
		return err
	}
	lease.Spec = coordinationv1.LeaseSpec{}
	delete(lease.Annotations, purposeAnnotation)
	if _, err = leases.Update(ctx, lease, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return c.EndTurn(ctx, turn)
	}
	return err
}

// TurnHolder returns who has the turn, or the zero Turn.
func (c *Client) TurnHolder(ctx context.Context) (Turn, error) {
	lease, err := c.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, TurnLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return Turn{}, nil
	} else if err != nil {
		return Turn{}, err
	}
	return holderOf(lease), nil
}

func heldBy(lease *coordinationv1.Lease, turn Turn, length time.Duration) *coordinationv1.Lease {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, formatAnnotation, turnFormat)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, purposeAnnotation, turn.Purpose)
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &turn.Node, RenewTime: new(metav1.NowMicro())}
	if length > 0 {
		lease.Spec.LeaseDurationSeconds = new(max(int32(length.Seconds()), 1))
	}
	return lease
}

func holderOf(lease *coordinationv1.Lease) Turn {
	s := lease.Spec
	if s.HolderIdentity == nil || *s.HolderIdentity == "" || s.RenewTime == nil ||
		s.LeaseDurationSeconds != nil && time.Since(s.RenewTime.Time) > time.Duration(*s.LeaseDurationSeconds)*time.Second {
		return Turn{}
	}
	return Turn{Node: *s.HolderIdentity, Purpose: lease.Annotations[purposeAnnotation]}
}
