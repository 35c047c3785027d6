package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// ErrInterrupted ends a run with Once that was stopped before it had a verdict.
var ErrInterrupted = errors.New("stopped before the node was ready")

// watch tells any number of waiters that something has changed.
type watch struct {
	mu   sync.Mutex
	next chan struct{}
}

// changed returns a channel that the next announce closes.
func (w *watch) changed() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next == nil {
		w.next = make(chan struct{})
	}
	return w.next
}

func (w *watch) announce() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.next != nil {
		close(w.next)
		w.next = nil
	}
}

// await reports whether the record came to satisfy holds before ctx ended or giveUp was closed.
func (d *Daemon) await(ctx context.Context, giveUp <-chan struct{}, holds func(checkpoint.Record) bool) bool {
	for ctx.Err() == nil {
		changed := d.records.changed()
		if holds(d.Keeper.Record()) {
			return true
		}
		select {
		case <-changed:
		case <-giveUp:
			return false
		case <-ctx.Done():
		}
	}
	return false
}

// awaitVerdict returns when the node is ready, and the steward too if it is here, or with the
// error of a step that has failed.
func (d *Daemon) awaitVerdict(ctx context.Context) (verdict error) {
	reached := d.await(ctx, nil, func(r checkpoint.Record) bool {
		over := r.Resolved
		for _, s := range slices.Concat(r.Steps, r.Steward) {
			if s.Advisory {
				continue
			}
			if s.State == engine.Failed && s.Error != nil {
				verdict = fault.Fail("%s: %s", s.Name, s.Error.Message).Hint("%s", s.Error.Hint)
				return true
			}
			over = over && s.State.Settled()
		}
		return over
	})
	if !reached {
		return ErrInterrupted
	}
	return verdict
}

func settled(statuses []engine.Status, name string) bool {
	return slices.ContainsFunc(statuses, func(s engine.Status) bool { return s.Name == name && s.State.Settled() })
}
