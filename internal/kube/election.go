package kube

import (
	"context"
	"fmt"
	"time"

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
	// longestBackoff is the longest pause between tries while the API server refuses to write the Lease.
	longestBackoff = 15 * time.Second
)

// Election is one control plane's part in choosing the steward.
type Election struct {
	Client   *Client
	Identity string
	// Observe is told how each try at the Lease ended: who holds it, or what went wrong. Optional.
	Observe func(holder string, err error)
}

// Run competes for the Lease until ctx ends, and calls lead for each term that it wins. The context
// of lead ends with the term. Two calls never overlap, and Run returns only after lead has.
func (e Election) Run(ctx context.Context, lead func(term context.Context)) {
	for ctx.Err() == nil {
		e.term(ctx, lead)
	}
}

func (e Election) term(ctx context.Context, lead func(context.Context)) {
	term, end := context.WithCancel(ctx)
	defer end()
	lock := &observedLock{observe: e.Observe, lost: end, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: StewardLease},
		Client:     e.Client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: e.Identity},
	}}
	// The Lease is renewed until lead has returned, so the elector outlives ctx.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	won, over := make(chan context.Context, 1), make(chan struct{})
	go func() {
		defer close(over)
		leaderelection.RunOrDie(electing, leaderelection.LeaderElectionConfig{
			Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(held context.Context) { won <- held }, OnStoppedLeading: func() {}},
		})
	}()
	select {
	case held := <-won:
		context.AfterFunc(held, end)
		lead(term)
	case <-ctx.Done():
	}
	stopElecting()
	<-over
	release(context.WithoutCancel(ctx), lock.Interface)
}

// release frees the Lease for the next steward; if that fails, it expires. The elector's own
// ReleaseOnCancel would free it before the steward's work has been told to stop.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		_ = lock.Update(ctx, resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 1, LeaderTransitions: record.LeaderTransitions})
	}
}

// observedLock reports the errors that client-go's elector only logs, and slows the elector down
// while writes are refused.
type observedLock struct {
	resourcelock.Interface
	observe func(holder string, err error)
	// lost is called when another has taken the Lease from this holder, as after a freeze of its
	// machine. The elector would try for a whole renewDeadline before it gave up.
	lost func()

	held    bool
	backoff time.Duration
}

// Get begins each of the elector's tries.
func (l *observedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.backoff > 0 {
		select {
		case <-time.After(wait.Jitter(l.backoff, 0.2)):
		case <-ctx.Done():
		}
	}
	limited, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	record, raw, err := l.Interface.Get(limited)
	switch {
	case err == nil && record.HolderIdentity != "" && record.HolderIdentity != l.Identity():
		if l.held {
			l.lost()
		}
		// A holder that has stopped renewing is about to be replaced: the write will say how that went.
		if time.Since(record.RenewTime.Time) < leaseDuration || l.backoff == 0 {
			l.backoff = 0
			l.report(ctx, record.HolderIdentity, nil)
		}
	case err != nil && !apierrors.IsNotFound(err):
		l.report(ctx, "", fmt.Errorf("read the Lease %s: %w", l.Describe(), err))
	}
	return record, raw, err
}

func (l *observedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *observedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *observedLock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, call func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	limited, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	err := call(limited, record)
	switch {
	case err == nil:
		l.held, l.backoff = true, 0
		l.report(ctx, l.Identity(), nil)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		// Another control plane wrote first, which is how an election is lost.
	default:
		if !l.held { // a holder has only renewDeadline, and must not spend it waiting
			l.backoff = min(max(2*l.backoff, time.Second), longestBackoff)
		}
		l.report(ctx, "", fmt.Errorf("write the Lease %s: %w", l.Describe(), err))
	}
	return err
}

func (l *observedLock) report(ctx context.Context, holder string, err error) {
	if l.observe != nil && ctx.Err() == nil {
		l.observe(holder, err)
	}
}

// Steward returns the identity that holds the steward's Lease, or "" if none does.
func (c *Client) Steward(ctx context.Context) (string, error) {
	lease, err := c.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, StewardLease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil || lease.Spec.HolderIdentity == nil {
		return "", err
	}
	return *lease.Spec.HolderIdentity, nil
}
