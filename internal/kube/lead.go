package kube

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StewardLease is the Lease, in kube-system, whose holder is the steward.
const StewardLease = "nodeboot-steward"

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Lead competes for the steward's Lease until ctx ends, and calls run for each term that it wins.
// The context of run ends with the term; a run that returns by itself ends the term too. Two
// runs never overlap, and Lead returns only after run has.
//
// The rules are those of client-go's leaderelection, which can't be imported without the whole
// clientset: see Client.
func (c *Client) Lead(ctx context.Context, identity string, run func(context.Context)) {
	self := &candidate{leases: c.Coordination.Leases(metav1.NamespaceSystem), identity: identity}
	for ctx.Err() == nil {
		pause, asked := retryPeriod, time.Now()
		if held, err := self.claim(ctx); err != nil {
			pause = 250 * time.Millisecond // at boot, the API server is about to answer
		} else if held {
			self.serve(ctx, asked, run)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

type candidate struct {
	leases   Leases
	identity string
	// Another's Lease runs out by this machine's clock, counted from when its last renewal was
	// first seen, so that clocks need not agree.
	seen   *metav1.MicroTime
	seenAt time.Time
}

// claim takes or renews the Lease if it may. Of two that write at once, the API server refuses one.
func (c *candidate) claim(ctx context.Context) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	ours := coordinationv1.LeaseSpec{HolderIdentity: &c.identity, LeaseDurationSeconds: new(int32(leaseDuration.Seconds())), RenewTime: new(metav1.NowMicro())}
	lease, err := c.leases.Get(ctx, StewardLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = c.leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: StewardLease}, Spec: ours}, metav1.CreateOptions{})
		return err == nil, err
	}
	if err != nil {
		return false, err
	}
	if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" && *holder != c.identity {
		if c.seenAt.IsZero() || !lease.Spec.RenewTime.Equal(c.seen) {
			c.seen, c.seenAt = lease.Spec.RenewTime, time.Now()
		}
		if time.Since(c.seenAt) < leaseDuration {
			return false, nil
		}
	}
	lease.Spec = ours
	_, err = c.leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err == nil, err
}

// serve runs one term, of a Lease that was asked for at the given time.
func (c *candidate) serve(ctx context.Context, asked time.Time, run func(context.Context)) {
	term, end := context.WithCancel(ctx)
	defer end()
	// The term ends well before anybody else may take the Lease, even if a renewal hangs.
	deadline := time.AfterFunc(renewDeadline-time.Since(asked), end)
	defer deadline.Stop()
	over := make(chan struct{})
	go func() { defer close(over); run(term) }()

	// Renewing outlives ctx, so that the Lease is given up only after run has stopped.
	ctx = context.WithoutCancel(ctx)
	for {
		select {
		case <-over:
			c.resign(ctx)
			return
		case <-time.After(retryPeriod):
		}
		asked = time.Now()
		if held, err := c.claim(ctx); held {
			deadline.Reset(renewDeadline - time.Since(asked))
		} else if err == nil {
			end()
		}
	}
}

// resign frees the Lease for the next steward. If that fails, it runs out by itself.
func (c *candidate) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	lease, err := c.leases.Get(ctx, StewardLease, metav1.GetOptions{})
	if err == nil && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity == c.identity {
		lease.Spec = coordinationv1.LeaseSpec{}
		_, _ = c.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
}

// Steward returns the identity that holds the steward's Lease, or "" if none does.
func (c *Client) Steward(ctx context.Context) (string, error) {
	lease, err := c.Coordination.Leases(metav1.NamespaceSystem).Get(ctx, StewardLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil || lease.Spec.HolderIdentity == nil {
		return "", err
	}
	return *lease.Spec.HolderIdentity, nil
}
