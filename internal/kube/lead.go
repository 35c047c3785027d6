package kube

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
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
func (c *Client) Lead(ctx context.Context, identity string, run func(context.Context)) {
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: StewardLease},
		Client:     c.Coordination,
		LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// The elector pauses for seconds after an error, so start it only once the server answers.
		if _, _, err := lock.Get(ctx); err == nil || apierrors.IsNotFound(err) {
			term(ctx, lock, run)
		}
	}, 250*time.Millisecond)
}

// term waits for the Lease and holds it once.
func term(ctx context.Context, lock resourcelock.Interface, run func(context.Context)) {
	// The elector outlives ctx, so that the Lease is released only after run has stopped.
	electing, resign := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	won, over := make(chan context.Context, 1), make(chan struct{})
	defer func() { resign(); <-over }()
	go leaderelection.RunOrDie(electing, leaderelection.LeaderElectionConfig{
		Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { won <- held },
			OnStoppedLeading: func() { close(over) },
		},
	})
	select {
	case <-ctx.Done():
	case <-over:
	case held := <-won:
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(held, cancel)()
		run(ctx)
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
