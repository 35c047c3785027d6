package rendezvous

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// An account may read SSM forty times a second. A few hundred workers that poll for join data use
// that up, and the founder, who needs several calls in a row, would never get to publish it. So
// under throttling the many yield, and the few insist.
const (
	// patience is how long one call keeps trying before its caller hears of the throttling.
	patience = 20 * time.Second

	shortestYield = 500 * time.Millisecond
	longestYield  = 90 * time.Second
)

// Insistent retries throttled calls at once. It is for control planes and for publishing.
func Insistent(p Parameters) Parameters { return insistent{p} }

type insistent struct{ next Parameters }

func (i insistent) Get(ctx context.Context, names ...string) (found map[string]Parameter, err error) {
	err = insist(ctx, func() error { found, err = i.next.Get(ctx, names...); return err })
	return found, err
}

func (i insistent) List(ctx context.Context, path string) (found map[string]Parameter, err error) {
	err = insist(ctx, func() error { found, err = i.next.List(ctx, path); return err })
	return found, err
}

func (i insistent) Put(ctx context.Context, w Write) error {
	return insist(ctx, func() error { return i.next.Put(ctx, w) })
}

func insist(ctx context.Context, call func() error) error {
	for start := time.Now(); ; {
		if err := call(); !aws.Throttled(err) || time.Since(start) > patience || !pause(ctx, rand.N(100*time.Millisecond)) {
			return err
		}
	}
}

// Polite spaces reads out while SSM throttles them, and costs nothing otherwise. Keep one for the
// process. No node knows how large the crowd is, but a larger one keeps SSM busy for longer: so
// the pause grows with the time that the throttling has lasted.
func Polite(p Parameters) Parameters { return &polite{Parameters: p} }

type polite struct {
	Parameters

	mu        sync.Mutex
	since     time.Time // when the throttling began, or zero
	notBefore time.Time
	calm      int // reads since the last that was throttled
	refusal   error
}

func (p *polite) Get(ctx context.Context, names ...string) (map[string]Parameter, error) {
	for start := time.Now(); ; {
		p.mu.Lock()
		wait, refusal := time.Until(p.notBefore), p.refusal
		p.mu.Unlock()
		if wait > 0 && !pause(ctx, wait) {
			return nil, refusal
		}
		found, err := p.Parameters.Get(ctx, names...)
		p.note(err, len(found) == len(names))
		if !aws.Throttled(err) || time.Since(start) > patience {
			return found, err
		}
	}
}

func (p *polite) note(err error, fruitful bool) {
	const calmReads = 3
	p.mu.Lock()
	defer p.mu.Unlock()
	if aws.Throttled(err) {
		// A node that has not been throttled for a long while is not in the same crowd any more.
		if p.since.IsZero() || time.Since(p.notBefore) > longestYield {
			p.since = time.Now()
		}
		p.calm, p.refusal = 0, err
	} else if p.calm++; p.calm >= calmReads {
		p.since = time.Time{}
	}
	// What isn't there yet will be asked for again, so that read yields too.
	if !p.since.IsZero() && !fruitful {
		p.notBefore = time.Now().Add(shortestYield + rand.N(min(time.Since(p.since)*2/3, longestYield)+shortestYield))
	}
}

// pause reports whether it lasted, rather than ctx ending.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
