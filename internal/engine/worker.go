package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	firstBackoff    = 100 * time.Millisecond
	defaultPatience = 2 * time.Second
	failedPace      = 20 * time.Second
)

// worker drives one step. Its methods take two contexts: the end of active stops checks and
// pauses, and only the end of applying cuts an Apply off.
type worker struct {
	engine *Engine
	step   Step
	log    *slog.Logger
	needs  []*worker
	needed bool

	settled chan struct{}
	settle  func()
	woken   chan struct{}
	backoff time.Duration

	mu     sync.Mutex // an Apply may call Progress from any goroutine
	status Status
}

func newWorker(e *Engine, step Step) *worker {
	w := &worker{
		engine: e, step: step, log: e.Log.With("step", step.Name),
		settled: make(chan struct{}), woken: make(chan struct{}, 1),
		status: e.Record.Get(step.Name),
	}
	w.settle = sync.OnceFunc(func() { close(w.settled) })
	w.update(func(s *Status) {
		s.Name, s.Needs, s.Advisory, s.Input = step.Name, step.Needs, step.Advisory, step.Input
		s.State = cmp.Or(s.State, Pending)
	})
	return w
}

// keep makes the step true and keeps it so.
func (w *worker) keep(active, applying context.Context) {
	stop, ok := w.begin(active)
	defer stop()
	for ok {
		ok = w.pause(active, w.attempt(active, applying))
	}
}

// converge makes the step true once.
func (w *worker) converge(active, applying context.Context) error {
	stop, ok := w.begin(active)
	defer stop()
	for ok {
		err := w.attempt(active, applying)
		if err == nil || w.step.Advisory && !w.needed {
			return nil
		}
		if fault.Failed(err) {
			return err
		}
		ok = w.pause(active, err)
	}
	return nil
}

// begin waits for the step's needs, and starts its Wake. The caller calls stop either way.
func (w *worker) begin(ctx context.Context) (stop func(), ok bool) {
	for _, need := range w.needs {
		select {
		case <-need.settled:
		case <-ctx.Done():
			return func() {}, false
		}
	}
	w.update(func(s *Status) {
		if s.State == Pending {
			s.Started = time.Now()
			s.enter(Running)
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var waker sync.WaitGroup
	if w.step.Wake != nil {
		waker.Go(func() { w.step.Wake(ctx, w.wake) })
	}
	return func() { cancel(); waker.Wait() }, true
}

func (w *worker) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// pause waits until the next attempt is due, and reports whether there is to be one.
func (w *worker) pause(ctx context.Context, last error) bool {
	var d time.Duration
	switch {
	case last == nil:
		w.backoff, d = 0, cmp.Or(w.step.Every, w.engine.Interval)
	case fault.Failed(last):
		d = max(failedPace, w.step.Patience)
	default:
		w.backoff = min(max(w.backoff*3/2, firstBackoff), cmp.Or(w.step.Patience, defaultPatience))
		d = w.backoff
	}
	// Jitter keeps nodes that launched together from calling AWS together.
	timer := time.NewTimer(d - d/5 + rand.N(2*d/5+1))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-w.woken:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// attempt goes through the loop once, and records how it ended.
func (w *worker) attempt(active, applying context.Context) error {
	view := w.engine.Machine.View()
	finding, err := check(active, view, w.step)
	held := ""
	if err == nil && len(finding.Changes) > 0 {
		if held = w.hold(finding.Changes); held == "" {
			if err = w.apply(applying, finding.Changes); err == nil {
				finding, err = check(active, view, w.step)
			}
			// An exit code of 0 proves nothing: only the second look does.
			if err == nil && len(finding.Changes) > 0 {
				err = fault.Wait("applied, and still to do: %s", finding.Changes[0].Summary)
			}
		}
	}
	if active.Err() != nil {
		return context.Cause(active) // being stopped is no news about the step
	}
	if err != nil && w.engine.Explain != nil {
		err = w.engine.Explain(err)
	}
	w.conclude(finding, held, err)
	if err == nil {
		w.settle()
	}
	return err
}

func (w *worker) hold(changes []host.Change) string {
	switch {
	case w.step.Apply == nil:
		return "the agent only reports this"
	case w.step.Mode == Duty || w.engine.Hold == nil:
		return ""
	}
	return w.engine.Hold(w.step, changes)
}

func (w *worker) apply(ctx context.Context, changes []host.Change) error {
	release, err := w.engine.Lock.Acquire()
	if err != nil {
		return err
	}
	defer release()

	level := slog.LevelInfo
	w.update(func(s *Status) {
		s.Applies++
		if s.Error != nil {
			level = slog.LevelDebug // a retry: the trouble stays on show until it is over
		} else {
			s.enter(Running)
		}
	})
	for _, change := range changes {
		w.log.Log(ctx, level, change.Summary)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, applyLimit, errors.New("the apply took over "+applyLimit.String()))
	defer cancel()
	return w.step.Apply(context.WithValue(ctx, progressKey{}, func(doing string) {
		w.log.Info(doing)
		w.update(func(s *Status) { s.Doing = doing })
	}), w.engine.Machine)
}

// conclude records the end of an attempt, and logs what is news.
func (w *worker) conclude(finding Finding, held string, err error) {
	w.update(func(s *Status) {
		if s.Finished.IsZero() || !s.State.Settled() {
			s.Attempts++
		}
		if finding.Warning != "" && finding.Warning != s.Warning {
			w.log.Warn(finding.Warning)
		}
		s.Note, s.Warning, s.Doing, s.Held, s.Changes = finding.Note, finding.Warning, "", held, nil
		if err != nil {
			w.trouble(s, err)
			return
		}
		s.Error = nil
		if s.Finished.IsZero() {
			s.Finished = time.Now()
		}
		if held == "" {
			if s.enter(Done) {
				w.log.Info("done")
			}
			return
		}
		for _, change := range finding.Changes {
			s.Changes = append(s.Changes, change.Summary)
		}
		if s.enter(Drifted) {
			w.log.Warn("drifted: "+held, "changes", s.Changes)
		}
	})
}

func (w *worker) trouble(s *Status, err error) {
	state, level := Waiting, slog.LevelInfo
	if fault.Failed(err) {
		state, level = Failed, slog.LevelError
	}
	if !s.enter(state) && s.Error != nil && s.Error.Message == err.Error() {
		return
	}
	problem := &Problem{Message: err.Error(), Hint: fault.Remedy(err), Time: time.Now()}
	if s.Error == nil {
		s.FirstError = problem
	}
	s.Error = problem
	log := w.log
	if problem.Hint != "" {
		log = log.With("hint", problem.Hint)
	}
	log.Log(context.Background(), level, string(state)+": "+problem.Message)
}

func (w *worker) update(change func(*Status)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.status)
	w.engine.Record.Put(w.status)
}

// enter moves to a state, and reports whether it is a new one.
func (s *Status) enter(state State) bool {
	if s.State == state {
		return false
	}
	s.State, s.Since = state, time.Now()
	return true
}
