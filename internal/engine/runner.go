package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Policy is what a spec says about how its steps are run.
type Policy struct {
	// Interval is how often a step that is done is checked again.
	Interval time.Duration
	// Hold says why a repair's changes must not be made now, or returns "" if they may be. Optional.
	Hold func([]host.Change) string
	// Joined reports whether the node is past its first bootstrap, so that duties ignore their
	// Needs. Optional.
	Joined func() bool
}

// Runner keeps a list of steps true. Each step runs, and is replaced, independently of the others,
// so one that hangs delays only itself and the steps that need it.
type Runner struct {
	engine *Engine
	ctx    context.Context
	group  sync.WaitGroup

	mu sync.Mutex
	// running holds the workers of the present list, and earlier ones that are finishing an apply.
	running []*run
}

// run is the life of one worker.
type run struct {
	step Step
	// retire ends the worker once its running apply is over, and interrupt cuts that apply off.
	retire    context.CancelFunc
	interrupt context.CancelCauseFunc
	over      chan struct{}
}

var errReplaced = errors.New("a new spec has replaced it")

// Start returns a runner with no steps yet. It stops when ctx ends.
func (e *Engine) Start(ctx context.Context) *Runner { return &Runner{engine: e, ctx: ctx} }

// Wait returns once the runner's context has ended and every step has stopped. Replace must not be
// called once Wait has been.
func (r *Runner) Wait() {
	<-r.ctx.Done()
	r.group.Wait()
}

// Replace has the runner keep these steps true, in place of those that it had. It doesn't block:
// each new step starts as soon as the old step of its name has stopped.
func (r *Runner) Replace(steps []Step, policy Policy) error {
	if err := Validate(steps); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	predecessors, dropped := map[string][]*run{}, []*run(nil)
	for _, old := range r.running {
		old.retire()
		at := slices.IndexFunc(steps, func(s Step) bool { return s.Name == old.step.Name })
		if !old.step.Uninterruptible && (at < 0 || steps[at].Input != old.step.Input) {
			old.interrupt(errReplaced)
		}
		if at < 0 {
			dropped = append(dropped, old)
		} else {
			predecessors[old.step.Name] = append(predecessors[old.step.Name], old)
		}
	}
	for _, w := range newWorkers(r.engine, steps, policy) {
		after, known := predecessors[w.step.Name]
		if !known {
			after = dropped // it may be a dropped step under a new name, as when a node changes role
		}
		r.start(w, after)
	}
	return nil
}

func (r *Runner) start(w *worker, after []*run) {
	applying, interrupt := context.WithCancelCause(r.ctx)
	active, retire := context.WithCancel(applying)
	own := &run{step: w.step, retire: retire, interrupt: interrupt, over: make(chan struct{})}
	r.running = append(r.running, own)
	r.group.Go(func() {
		defer r.forget(own)
		// Even a run that is replaced meanwhile waits, since its successor waits only for it.
		for _, old := range after {
			<-old.over
		}
		if active.Err() == nil {
			w.keep(active, applying)
		}
	})
}

func (r *Runner) forget(done *run) {
	done.interrupt(nil)
	close(done.over)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = slices.DeleteFunc(r.running, func(other *run) bool { return other == done })
}
