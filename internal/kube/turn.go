package kube

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TakeTurn takes a Lease in kube-system for a fixed time, and returns whoever has it now. Unlike
// leadership, a turn needs no renewing, so it lasts while its holder's API server restarts.
func (c *Client) TakeTurn(ctx context.Context, name, identity string, length time.Duration) (holder string, err error) {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	ours := coordinationv1.LeaseSpec{HolderIdentity: &identity, LeaseDurationSeconds: new(int32(length.Seconds())), RenewTime: new(metav1.NowMicro())}
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: ours}, metav1.CreateOptions{})
	} else if err == nil {
		if other := turnHolder(lease); other != "" && other != identity {
			return other, nil
		}
		lease.Spec = ours
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return c.TakeTurn(ctx, name, identity, length) // another was quicker: learn which
	}
	if err != nil {
		return "", err
	}
	return identity, nil
}

// EndTurn gives a turn up early, if identity still has it.
func (c *Client) EndTurn(ctx context.Context, name, identity string) error {
	leases := c.CoordinationV1().Leases(metav1.NamespaceSystem)
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || turnHolder(lease) != identity {
		return err
	}
	lease.Spec = coordinationv1.LeaseSpec{}
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

func turnHolder(lease *coordinationv1.Lease) string {
	s := lease.Spec
	if s.HolderIdentity == nil || s.RenewTime == nil || s.LeaseDurationSeconds == nil ||
		time.Since(s.RenewTime.Time) > time.Duration(*s.LeaseDurationSeconds)*time.Second {
		return ""
	}
	return *s.HolderIdentity
}
