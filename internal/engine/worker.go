package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
)

const (
	firstBackoff      = 100 * time.Millisecond
	defaultMaxBackoff = 2 * time.Second
	failedBackoff     = 20 * time.Second
	// resultLasts is how long a step keeps its result from the last spec while it waits for its
	// needs under a new one. Without it, every new spec would make the node unready for a moment.
	resultLasts = 5 * time.Second
)

// worker drives one step. Its methods take two contexts: the end of active stops checks and
// pauses, and only the end of applying cuts an apply off.
type worker struct {
	engine *Engine
	policy Policy
	step   Step
	status *tracker
	needs  []*worker
	needed bool

	settled chan struct{}
	settle  func()
	// woken asks for a check now. It carries the error of a Watch that has panicked, or nil.
	woken   chan error
	backoff time.Duration
	// failingSince is when the present run of errors began, or zero.
	failingSince time.Time
}

func newWorkers(e *Engine, steps []Step, policy Policy) []*worker {
	byName := map[string]*worker{}
	workers := make([]*worker, len(steps))
	for i, step := range steps {
		w := &worker{engine: e, policy: policy, step: step, settled: make(chan struct{}), woken: make(chan error, 1)}
		w.settle = sync.OnceFunc(func() { close(w.settled) })
		for _, name := range step.Needs {
			w.needs = append(w.needs, byName[name])
			byName[name].needed = true
		}
		workers[i], byName[step.Name] = w, w
	}
	return workers
}

// keep makes the step true, and keeps it so.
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

// begin waits for the step's needs, and starts its Watch. The caller calls stop either way.
func (w *worker) begin(ctx context.Context) (stop func(), ok bool) {
	w.status = newTracker(w.engine, w.step)
	if !w.awaitNeeds(ctx) {
		return func() {}, false
	}
	w.status.started()

	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	if w.step.Watch != nil {
		watching.Go(func() { w.watch(ctx) })
	}
	return func() { cancel(); watching.Wait() }, true
}

func (w *worker) awaitNeeds(ctx context.Context) bool {
	tick := time.NewTicker(resultLasts)
	defer tick.Stop()
	for needs := w.needs; len(needs) > 0 && !w.ignoresNeeds(); {
		select {
		case <-needs[0].settled:
			needs = needs[1:]
		case <-tick.C:
			// A need whose check is only slow still shows its last result, and so does this step.
			if slices.ContainsFunc(needs, func(need *worker) bool { return !w.engine.Statuses.Get(need.step.Name).State.Settled() }) {
				w.status.pending()
			}
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (w *worker) ignoresNeeds() bool {
	return (w.step.Mode == Duty || w.step.Health != "") && w.policy.Joined != nil && w.policy.Joined()
}

func (w *worker) watch(ctx context.Context) {
	changed := func() {
		select {
		case w.woken <- nil:
		default:
		}
	}
	if err := fault.Recovered(func() error { w.step.Watch(ctx, changed); return nil })(); err != nil {
		select {
		case w.woken <- err:
		case <-ctx.Done():
		}
	}
}

// pause waits until the next attempt is due, and reports whether there is to be one.
func (w *worker) pause(ctx context.Context, last error) bool {
	var d time.Duration
	switch {
	case last == nil:
		w.backoff, d = 0, cmp.Or(w.step.Interval, w.policy.Interval)
	case fault.Failed(last):
		d = max(failedBackoff, w.step.MaxBackoff)
	default:
		w.backoff = min(max(w.backoff*3/2, firstBackoff), cmp.Or(w.step.MaxBackoff, defaultMaxBackoff))
		d = w.backoff
	}
	select {
	case <-time.After(d - d/5 + rand.N(2*d/5+1)): // nodes that launched together must not call AWS together
	case err := <-w.woken:
		if err != nil {
			w.status.conclude(Finding{}, "", err)
			return w.pause(ctx, err)
		}
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// attempt goes through the loop once, and records how it ended.
func (w *worker) attempt(active, applying context.Context) error {
	began := time.Now()
	finding, held, err := w.reconcile(active, applying)
	if active.Err() != nil {
		return context.Cause(active) // being stopped says nothing about the step
	}
	if finding.InPlace {
		w.settle()
	}
	if err == nil {
		w.failingSince = time.Time{}
	} else if w.failingSince.IsZero() {
		w.failingSince = began
	}
	if err != nil && !fault.Failed(err) && w.status.done() && time.Since(w.failingSince) < w.step.Grace {
		return err
	}
	if err != nil && w.engine.Explain != nil {
		err = w.engine.Explain(err)
	}
	w.status.conclude(finding, held, err)
	if err == nil {
		w.settle()
	}
	return err
}

// reconcile returns the last finding, and why its changes are held back if they are.
func (w *worker) reconcile(active, applying context.Context) (finding Finding, held string, err error) {
	var locked bool
	for {
		if finding, err = w.check(active); err != nil || len(finding.Changes) == 0 {
			return finding, "", err
		}
		if held = w.hold(finding); held != "" {
			return finding, held, nil
		}
		if locked || !finding.Apply.changesMachine() {
			break
		}
		release, waited, err := w.lock(active)
		if err != nil {
			return finding, "", err
		}
		defer release()
		if locked = true; !waited {
			break
		}
		// Whoever held the lock has changed the machine, so the finding is out of date.
	}
	return w.applyAndCheck(active, applying, finding)
}

// applyAndCheck goes on for as long as batches follow each other.
func (w *worker) applyAndCheck(active, applying context.Context, finding Finding) (_ Finding, held string, err error) {
	for {
		if err = active.Err(); err == nil {
			err = w.apply(applying, finding)
		}
		if err != nil {
			return finding, "", err
		}
		// An apply that returns no error proves nothing. Only the second check does.
		applied := finding
		if finding, err = w.check(active); err != nil || len(finding.Changes) == 0 {
			return finding, "", err
		}
		if !finding.follows(applied) {
			return finding, "", fault.Wait("applied, and still to do: %s", finding.Changes[0].Summary)
		}
		if held = w.hold(finding); held != "" {
			return finding, held, nil
		}
		w.status.conclude(finding, "", nil)
	}
}

func (w *worker) hold(finding Finding) string {
	switch {
	case finding.Apply == nil:
		return "the agent only reports this"
	case w.step.Mode == Duty || w.policy.Hold == nil:
		return ""
	}
	return w.policy.Hold(finding.Changes)
}

func (w *worker) lock(ctx context.Context) (release func(), waited bool, err error) {
	if w.engine.Machine == nil {
		return nil, false, fault.Fail("the agent has a bug: a step of the cluster tried to change the machine")
	}
	release, err = w.engine.Machine.LockStep(ctx, w.step.Name, func() {
		waited = true
		w.status.progress("waiting for another agent process, which is changing this machine")
	})
	return release, waited, err
}

func (w *worker) check(ctx context.Context) (Finding, error) {
	defer w.reportOverrun("the check", checkTimeout)()
	return check(ctx, w.engine.View, w.step)
}

func (w *worker) apply(ctx context.Context, finding Finding) error {
	limit := cmp.Or(w.step.Timeout, defaultApplyTimeout)
	defer w.reportOverrun("the apply", limit)()
	w.status.applying(finding.Changes)
	return limited(context.WithValue(ctx, progressKey{}, w.status.progress), "the apply", limit, func(ctx context.Context) error {
		return finding.Apply.Run(ctx, w.engine.Machine)
	})
}

// reportOverrun fails the step if a call outlives its cancelled context, as a read from a dead disk
// does. Such a call can't be ended, and no second one is started beside it.
func (w *worker) reportOverrun(what string, limit time.Duration) (stop func() bool) {
	return time.AfterFunc(limit+stopGrace, func() {
		w.status.conclude(Finding{}, "", fault.Fail("%s took over %s, and does not stop", what, limit).
			Hint("look for a hung disk or mount in dmesg, then: systemctl restart nodeboot"))
	}).Stop
}
