package engine

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

// bubble runs a test on a simulated clock.
func bubble(t *testing.T, test func(t *testing.T, e *Engine)) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		test(t, &Engine{Machine: h.Machine, Lock: h.ChangeLock(), Log: slog.New(slog.DiscardHandler), Interval: time.Minute, Record: &Memory{}})
	})
}

// file is a step that makes /NAME, which takes a second.
func file(name string, needs ...string) Step {
	f := host.File{Path: "/" + name, Data: []byte(name)}
	return Step{
		Name: name, Needs: needs,
		Check: func(_ context.Context, v host.View) (Finding, error) { return Found(host.Diff(v, f)) },
		Apply: func(ctx context.Context, m *host.Machine) error {
			select {
			case <-time.After(time.Second):
				return m.Write(f)
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}
}

func observer(name string, check func() error) Step {
	return Step{Name: name, Check: func(context.Context, host.View) (Finding, error) { return Finding{}, check() }}
}

func converge(t *testing.T, e *Engine, steps ...Step) {
	t.Helper()
	if err := e.Converge(t.Context(), steps); err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, e *Engine, retire chan struct{}, steps ...Step) {
	go func() {
		if err := e.Run(t.Context(), retire, steps); err != nil {
			t.Error(err)
		}
	}()
}

func TestIndependentStepsOverlapAndSecondRunAppliesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		steps, start := []Step{file("a"), file("b"), file("c", "a", "b")}, time.Now()
		converge(t, e, steps...)
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("took %v, want 2s", took)
		}
		converge(t, e, steps...)
		if s := e.Record.Get("c"); s.State != Done || s.Applies != 1 || s.Started.Sub(start) != time.Second {
			t.Errorf("got %+v", s)
		}
	})
}

func TestRecordThatSaysDoneIsNotBelieved(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		e.Record.Put(Status{Name: "a", State: Done})
		converge(t, e, file("a"))
		if !e.Machine.Exists("/a") {
			t.Error("the step was skipped")
		}
	})
}

func TestApplyThatSucceedsAndDoesNothingIsNotDone(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		step := file("a")
		step.Apply = func(context.Context, *host.Machine) error { return nil }
		run(t, e, nil, step, file("b", "a"))
		time.Sleep(time.Minute)
		if s := e.Record.Get("a"); s.State != Waiting || !strings.Contains(s.Error.Message, "create /a") {
			t.Errorf("got %+v", s)
		}
		if s := e.Record.Get("b"); s.State != Pending {
			t.Errorf("a step that needs it is %s", s.State)
		}
	})
}

func TestFirstErrorOutlivesThoseThatFollow(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		errs := []error{fault.Wait("the cause").Hint("the remedy"), errors.New("a symptom"), nil}
		converge(t, e, observer("a", func() (err error) { err, errs = errs[0], errs[1:]; return err }))
		s := e.Record.Get("a")
		if s.Error != nil || s.Attempts != 3 || s.FirstError.Message != "the cause" || s.FirstError.Hint != "the remedy" {
			t.Errorf("got %+v, first error %+v", s, s.FirstError)
		}
	})
}

func TestFailedStepIsRetriedMoreSlowlyThanWaitingStep(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		var waits, fails atomic.Int32
		run(t, e, nil,
			observer("waits", func() error { waits.Add(1); return fault.Wait("soon") }),
			observer("fails", func() error { fails.Add(1); return fault.Fail("never") }))
		time.Sleep(time.Minute)
		if w, f := waits.Load(), fails.Load(); w < 25 || w > 50 || f < 3 || f > 4 {
			t.Errorf("%d tries of the waiting step and %d of the failed one", w, f)
		}
	})
}

func TestConvergeStopsAtFailureUnlessAdvisory(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		broken := observer("broken", func() error { return fault.Fail("no") })
		if err := e.Converge(t.Context(), []Step{broken, file("a", "broken")}); !fault.Failed(err) || e.Machine.Exists("/a") {
			t.Errorf("got %v", err)
		}
		broken.Advisory = true
		converge(t, e, broken, file("a"))
	})
}

func TestDriftIsRepairedAtTheIntervalOrWhenWoken(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		event := make(chan struct{})
		woken := file("woken")
		woken.Wake = func(_ context.Context, wake func()) { <-event; wake() }
		run(t, e, nil, file("timed"), woken)
		time.Sleep(5 * time.Second)
		if err := errors.Join(e.Machine.Remove("/timed"), e.Machine.Remove("/woken")); err != nil {
			t.Fatal(err)
		}
		close(event)
		time.Sleep(5 * time.Second)
		if e.Machine.Exists("/timed") || !e.Machine.Exists("/woken") {
			t.Error("want only the woken step repaired so far")
		}
		time.Sleep(2 * time.Minute)
		if !e.Machine.Exists("/timed") {
			t.Error("not repaired after the interval")
		}
	})
}

func TestHeldChangeIsReportedButDutyGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		e.Hold = func(Step, []host.Change) string { return "not now" }
		duty := file("duty", "repair")
		duty.Mode = Duty
		converge(t, e, file("repair"), duty)
		if s := e.Record.Get("repair"); s.State != Drifted || s.Held != "not now" || len(s.Changes) != 1 || e.Machine.Exists("/repair") {
			t.Errorf("got %+v", s)
		}
		if !e.Machine.Exists("/duty") {
			t.Error("the duty was held")
		}
	})
}

func TestRetiringLetsAnApplyFinish(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		retire := make(chan struct{})
		run(t, e, retire, file("a"), file("b", "a"))
		time.Sleep(time.Second / 2)
		close(retire)
		time.Sleep(time.Minute)
		if !e.Machine.Exists("/a") || e.Machine.Exists("/b") {
			t.Error("want the step under way finished, and no other begun")
		}
	})
}

func TestNothingIsAppliedWhileAnotherAgentHoldsTheLock(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		release, err := e.Machine.ChangeLock().Acquire()
		if err != nil {
			t.Fatal(err)
		}
		run(t, e, nil, file("a"))
		time.Sleep(time.Minute)
		if e.Machine.Exists("/a") {
			t.Error("applied without the lock")
		}
		release()
		time.Sleep(time.Minute)
		if !e.Machine.Exists("/a") {
			t.Error("not applied once the lock was free")
		}
	})
}

func TestPlanChangesNothingAndBlamesTheNeed(t *testing.T) {
	h := hosttest.New(t)
	later := observer("later", func() error { return errors.New("no socket") })
	later.Needs = []string{"a"}
	got := Plan(t.Context(), h.View(), []Step{file("a"), later})
	if len(got[0].Finding.Changes) != 1 || h.Exists("/a") || got[1].After != "a" || got[1].Err != nil {
		t.Errorf("got %+v", got)
	}
}

func TestListThatCouldNeverFinishIsRefused(t *testing.T) {
	for name, steps := range map[string][]Step{"twice": {file("a"), file("a")}, "cycle": {file("a", "b"), file("b", "a")}} {
		if Validate(steps) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
