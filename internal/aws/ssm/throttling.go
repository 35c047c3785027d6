package ssm

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	smithytime "github.com/aws/smithy-go/time"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// An account may read SSM forty times a second. A few hundred workers that poll for join data use
// that up, and the founder, which needs several calls in a row, would never get to publish it. So
// when SSM throttles, workers back off and control planes retry at once.
const (
	minBackoff = 500 * time.Millisecond
	maxBackoff = 90 * time.Second
)

// WithQuickRetry retries throttled calls at once. It is for control planes and for publishing.
func WithQuickRetry(p Parameters) Parameters { return quickRetry{p} }

type quickRetry struct{ next Parameters }

func (q quickRetry) Get(ctx context.Context, names ...string) (found map[string]Parameter, err error) {
	err = aws.RetryThrottled(ctx, func() error { found, err = q.next.Get(ctx, names...); return err })
	return found, err
}

func (q quickRetry) List(ctx context.Context, path string) (found map[string]Parameter, err error) {
	err = aws.RetryThrottled(ctx, func() error { found, err = q.next.List(ctx, path); return err })
	return found, err
}

func (q quickRetry) Put(ctx context.Context, w Write) error {
	return aws.RetryThrottled(ctx, func() error { return q.next.Put(ctx, w) })
}

// WithBackoff delays Get while SSM is throttling, and adds no delay otherwise. It remembers the
// throttling, so a process should keep one. A node can't know how many others are reading, but more
// of them keep SSM throttling for longer, so the delay grows with how long the throttling has lasted.
func WithBackoff(p Parameters) Parameters { return &backoff{Parameters: p} }

type backoff struct {
	Parameters

	mu          sync.Mutex
	since       time.Time // when the throttling began, or zero
	notBefore   time.Time // of the next read
	unthrottled int       // reads since the last that was throttled
	throttleErr error     // of the last read that was throttled
	lastFound   time.Time // when a read last found its first parameter
	missing     bool      // the last read that wasn't throttled did not find it
	recent      recent
}

func (b *backoff) Get(ctx context.Context, names ...string) (map[string]Parameter, error) {
	for start := time.Now(); ; {
		b.mu.Lock()
		delay, throttleErr, throttled := time.Until(b.notBefore), b.throttleErr, !b.since.IsZero()
		b.mu.Unlock()
		if found, ok := b.recent.recall(ctx, names); ok && throttled {
			return found, nil
		}
		if delay > 0 && smithytime.SleepWithContext(ctx, delay) != nil {
			return nil, throttleErr
		}
		found, err := b.Parameters.Get(ctx, names...)
		if err == nil {
			b.recent.note(ctx, names, found)
		}
		b.observe(err, len(names) == 0 || found[names[0]] != Parameter{})
		if !aws.Throttled(err) || time.Since(start) > aws.RetryFor {
			return found, err
		}
	}
}

// observe sets the delay before the next read from the outcome of this one.
func (b *backoff) observe(err error, found bool) {
	const readsToRecover = 3
	b.mu.Lock()
	defer b.mu.Unlock()
	if aws.Throttled(err) {
		// Throttling after a long quiet time is a new episode, which starts with a short delay.
		if b.since.IsZero() || time.Since(b.notBefore) > maxBackoff {
			b.since = time.Now()
		}
		b.unthrottled, b.throttleErr = 0, err
	} else {
		if b.missing = !found; found {
			b.lastFound = time.Now()
		}
		if b.unthrottled++; b.unthrottled >= readsToRecover {
			b.since = time.Time{}
		}
	}
	// The caller will poll for a first parameter that is missing, so such a read delays the next one too.
	if !b.since.IsZero() && !found {
		b.notBefore = time.Now().Add(minBackoff + rand.N(b.window()+minBackoff))
	}
}

// window is how long the next delay may be. It is longest for a node whose parameter is missing, as while it
// waits for a founder. It is shortest for one that has just read a parameter, and now needs the next. Nodes
// thus finish joining at an even pace, which suits EC2's quota too.
func (b *backoff) window() time.Duration {
	if b.missing {
		return min(time.Since(b.since)*2/3, maxBackoff)
	}
	return min(time.Since(b.since), time.Since(b.lastFound), maxBackoff) / 3
}
