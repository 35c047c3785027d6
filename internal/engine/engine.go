package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Engine runs lists of steps on one machine.
type Engine struct {
	Machine *host.Machine
	// Lock is held around every Apply.
	Lock *host.Lock
	Log  *slog.Logger
	// Interval is how often a done step is checked again.
	Interval time.Duration
	// Hold says why a step's changes must not be made now, or "" if they may be. Optional.
	Hold func(Step, []host.Change) string
	// Explain may reword an error before it is shown or stored. Optional.
	Explain func(error) error
	// Record is where the steps' stories are kept.
	Record Record
}

// Record keeps statuses. It is called from many goroutines.
type Record interface {
	// Get returns the last status of a step, or the zero Status.
	Get(step string) Status
	Put(Status)
}

// Run keeps steps true until ctx ends or retire is closed. Retiring lets an Apply that is under
// way finish, whereas the end of ctx cuts it off.
func (e *Engine) Run(ctx context.Context, retire <-chan struct{}, steps []Step) error {
	if err := Validate(steps); err != nil {
		return err
	}
	active, stop := context.WithCancel(ctx)
	defer stop()
	var group sync.WaitGroup
	for _, w := range e.workers(steps) {
		group.Go(func() { w.keep(active, ctx) })
	}
	select {
	case <-ctx.Done():
	case <-retire:
	}
	stop()
	group.Wait()
	return nil
}

// Converge returns once every step has settled, or one has failed. An advisory step gets one try,
// unless another step needs it, and never makes Converge fail.
func (e *Engine) Converge(ctx context.Context, steps []Step) error {
	if err := Validate(steps); err != nil {
		return err
	}
	active, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var group sync.WaitGroup
	for _, w := range e.workers(steps) {
		group.Go(func() {
			if err := w.converge(active, ctx); err != nil {
				stop(fmt.Errorf("%s: %w", w.step.Name, err))
			}
		})
	}
	group.Wait()
	return context.Cause(active)
}

func (e *Engine) workers(steps []Step) []*worker {
	byName := map[string]*worker{}
	workers := make([]*worker, len(steps))
	for i, step := range steps {
		w := newWorker(e, step)
		for _, name := range step.Needs {
			w.needs = append(w.needs, byName[name])
			byName[name].needed = true
		}
		workers[i], byName[step.Name] = w, w
	}
	return workers
}

// Memory is a Record for a run that keeps none.
type Memory struct{ statuses sync.Map }

// Put implements Record.
func (m *Memory) Put(s Status) { m.statuses.Store(s.Name, s) }

// Get implements Record.
func (m *Memory) Get(step string) Status {
	value, _ := m.statuses.Load(step)
	s, _ := value.(Status)
	return s
}

// Outcome is what Plan learnt of one step.
type Outcome struct {
	Step    Step
	Finding Finding
	Err     error
	// After names a needed step that isn't done, if this one could not be checked without it.
	After string
}

// Plan checks each step once, in order. It has no Machine, so it can't change anything.
func Plan(ctx context.Context, v host.View, steps []Step) []Outcome {
	unsettled := map[string]bool{}
	outcomes := make([]Outcome, len(steps))
	for i, step := range steps {
		o := Outcome{Step: step}
		o.Finding, o.Err = check(ctx, v, step)
		unsettled[step.Name] = o.Err != nil || len(o.Finding.Changes) > 0
		for _, need := range step.Needs {
			if unsettled[need] && o.Err != nil {
				o.After, o.Err = need, nil
			}
		}
		outcomes[i] = o
	}
	return outcomes
}

// No check or apply may hang for ever, whatever it calls.
const (
	checkLimit = 2 * time.Minute
	applyLimit = time.Hour
)

func check(ctx context.Context, v host.View, step Step) (Finding, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, checkLimit, errors.New("the check took over "+checkLimit.String()))
	defer cancel()
	return step.Check(ctx, v)
}
