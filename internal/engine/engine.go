package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Engine is what steps run with.
type Engine struct {
	// View is what checks see.
	View host.View
	// Machine is what OnMachine actions change. The engine of the steward's steps has none.
	Machine *host.Machine
	Log     *slog.Logger
	// Explain may reword an error before it is shown or stored. Optional.
	Explain  func(error) error
	Statuses StatusStore
}

// StatusStore keeps the status of each step. It is called from many goroutines.
type StatusStore interface {
	// Get returns the last status of a step, or the zero Status.
	Get(step string) Status
	Put(Status)
}

// Converge makes each step true once. It returns when all are done, or when one has failed; applies
// that are running then are left to finish. An advisory step that no other step needs gets one try,
// and never makes Converge fail.
func (e *Engine) Converge(ctx context.Context, steps []Step) error {
	if err := Validate(steps); err != nil {
		return err
	}
	active, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var group sync.WaitGroup
	for _, w := range newWorkers(e, steps, Policy{}) {
		group.Go(func() {
			if err := w.converge(active, ctx); err != nil {
				stop(fmt.Errorf("%s: %w", w.step.Name, err))
			}
		})
	}
	group.Wait()
	return context.Cause(active)
}

// Memory is a StatusStore that writes nothing to disk.
type Memory struct{ statuses sync.Map }

// Put implements StatusStore.
func (m *Memory) Put(s Status) { m.statuses.Store(s.Name, s) }

// Get implements StatusStore.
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

// Plan checks each step once, in order, and applies nothing.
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
