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
		test(t, &Engine{View: h.View(), Machine: h.Machine, Log: slog.New(slog.DiscardHandler), Statuses: &Memory{}})
	})
}

// file is a step that makes /NAME, which takes a second.
func file(name string, needs ...string) Step { return slowFile(name, name, time.Second, needs...) }

func slowFile(name, content string, takes time.Duration, needs ...string) Step {
	f := host.File{Path: "/" + name, Data: []byte(content)}
	return Step{Name: name, Needs: needs, Input: content, Check: func(_ context.Context, v host.View) (Finding, error) {
		changes, err := host.Diff(v, f)
		return Finding{Changes: changes, Apply: OnMachine(func(ctx context.Context, m *host.Machine) error {
			select {
			case <-time.After(takes):
				return m.Write(f)
			case <-ctx.Done():
				return ctx.Err()
			}
		})}, err
	}}
}

// always is a step that finds the same change at every check.
func always(name string, apply Action) Step {
	return Step{Name: name, Check: func(context.Context, host.View) (Finding, error) { return Fix(apply, "do it"), nil }}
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

func start(t *testing.T, e *Engine, steps ...Step) *Runner {
	r := e.Start(t.Context())
	replace(t, r, steps...)
	return r
}

func replace(t *testing.T, r *Runner, steps ...Step) {
	t.Helper()
	if err := r.Replace(steps, Policy{Interval: time.Minute}); err != nil {
		t.Fatal(err)
	}
}

func wantState(t *testing.T, e *Engine, step string, state State, message string) {
	t.Helper()
	s := e.Statuses.Get(step)
	if s.State != state || message != "" && (s.Error == nil || !strings.Contains(s.Error.Message, message)) {
		t.Errorf("%s is %s with %+v, want %s with %q", step, s.State, s.Error, state, message)
	}
}

func TestIndependentStepsOverlapAndSecondRunAppliesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		steps, began := []Step{file("a"), file("b"), file("c", "a", "b")}, time.Now()
		converge(t, e, steps...)
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("took %v, want 2s", took)
		}
		converge(t, e, steps...)
		if s := e.Statuses.Get("c"); s.State != Done || s.Applies != 1 || s.Started.Sub(began) != time.Second {
			t.Errorf("got %+v", s)
		}
	})
}

func TestRecordThatSaysDoneIsNotBelieved(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		e.Statuses.Put(Status{Name: "a", State: Done})
		converge(t, e, file("a"))
		if !e.Machine.Exists("/a") {
			t.Error("the step was skipped")
		}
	})
}

func TestBatchesFollowEachOtherUntilOneChangeStays(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		due, began := [][]string{{"a", "b"}, {"c", "d"}, {"d", "e"}}, time.Now()
		start(t, e, Step{Name: "requests", MaxBackoff: time.Hour, Check: func(context.Context, host.View) (Finding, error) {
			var findings []Finding
			for _, name := range due[0] {
				findings = append(findings, Fix(OnCluster(func(context.Context) error { time.Sleep(time.Second); return nil }), "answer %s", name))
			}
			due = due[min(1, len(due)-1):]
			return Batch(findings), nil
		}})
		time.Sleep(1500 * time.Millisecond)
		if s := e.Statuses.Get("requests"); s.Error != nil || s.Finished.Sub(began) != time.Second || s.Applies != 2 {
			t.Errorf("during the second batch: %+v", s)
		}
		time.Sleep(550 * time.Millisecond)
		wantState(t, e, "requests", Waiting, "still to do: answer d")
	})
}

func TestApplyThatSucceedsAndDoesNothingIsNotDone(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		step := always("a", OnCluster(func(context.Context) error { return nil }))
		start(t, e, step, file("b", "a"))
		time.Sleep(time.Minute)
		if s := e.Statuses.Get("a"); s.State != Waiting || !strings.Contains(s.Error.Message, "still to do: do it") {
			t.Errorf("got %+v", s)
		}
		if s := e.Statuses.Get("b"); s.State != Pending {
			t.Errorf("a step that needs it is %s", s.State)
		}
	})
}

func TestFirstErrorOutlivesThoseThatFollow(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		errs := []error{fault.Wait("the cause").Hint("the remedy"), errors.New("a symptom"), nil}
		converge(t, e, observer("a", func() (err error) { err, errs = errs[0], errs[1:]; return err }))
		s := e.Statuses.Get("a")
		if s.Error != nil || s.Attempts != 3 || s.FirstError.Message != "the cause" || s.FirstError.Hint != "the remedy" {
			t.Errorf("got %+v, first error %+v", s, s.FirstError)
		}
	})
}

func TestFailedStepIsRetriedMoreSlowlyThanWaitingStep(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		var waits, fails atomic.Int32
		start(t, e,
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
		woken.Watch = func(_ context.Context, wake func()) { <-event; wake() }
		start(t, e, file("timed"), woken)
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
		duty := file("duty", "repair")
		duty.Mode = Duty
		policy := Policy{Interval: time.Minute, Hold: func([]host.Change) string { return "not now" }}
		if err := e.Start(t.Context()).Replace([]Step{file("repair"), duty}, policy); err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
		if s := e.Statuses.Get("repair"); s.State != Drifted || s.Held != "not now" || len(s.Changes) != 1 || e.Machine.Exists("/repair") {
			t.Errorf("got %+v", s)
		}
		if !e.Machine.Exists("/duty") {
			t.Error("the duty was held")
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

func TestPanicFailsOnlyItsOwnStep(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		watch := observer("watch", func() error { return nil })
		watch.Watch = func(context.Context, func()) { panic("in the watch") }
		start(t, e, file("sound"), watch,
			observer("check", func() error { panic("in the check") }),
			always("apply", OnMachine(func(context.Context, *host.Machine) error { panic("in the apply") })))
		time.Sleep(5 * time.Second)
		for _, step := range []string{"check", "apply", "watch"} {
			wantState(t, e, step, Failed, "panic: in the "+step)
		}
		wantState(t, e, "sound", Done, "")
	})
}

func TestEveryApplyHasATimeLimit(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		short := slowFile("short", "", time.Hour)
		short.Timeout = time.Minute
		deaf := always("deaf", OnCluster(func(context.Context) error { <-t.Context().Done(); return nil }))
		start(t, e, slowFile("default", "", time.Hour), short, deaf)
		time.Sleep(2 * time.Minute)
		wantState(t, e, "short", Waiting, "the apply took over 1m0s")
		wantState(t, e, "default", Running, "")
		time.Sleep(9 * time.Minute)
		wantState(t, e, "default", Waiting, "the apply took over 10m0s")
		wantState(t, e, "deaf", Failed, "does not stop")
	})
}

func TestOnlyAnApplyMayWrite(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		var inCheck, inApply error = nil, errors.New("never applied")
		converge(t, e, Step{Name: "a", Check: func(ctx context.Context, _ host.View) (Finding, error) {
			if inCheck = MayWrite(ctx); inApply == nil {
				return Finding{}, nil
			}
			return Fix(OnCluster(func(ctx context.Context) error { inApply = MayWrite(ctx); return inApply }), "write"), nil
		}})
		if !errors.Is(inCheck, ErrReadOnly) {
			t.Errorf("in a check: %v", inCheck)
		}
	})
}

func TestEngineWithoutAMachineRefusesToChangeOne(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		e.Machine = nil
		if err := e.Converge(t.Context(), []Step{file("a")}); !fault.Failed(err) || e.View.Exists("/a") {
			t.Errorf("got %v", err)
		}
	})
}

func TestThenStopsAtAFailureAndAlsoGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		add  func(*Finding, Finding)
		want string
	}{"Then": {(*Finding).Then, "ab"}, "Also": {(*Finding).Also, "abc"}} {
		var finding Finding
		ran, refused := "", errors.New("b is refused")
		for _, part := range []string{"a", "b", "c"} {
			c.add(&finding, Fix(OnCluster(func(context.Context) error {
				ran += part
				return map[string]error{"b": refused}[part]
			}), "do %s", part))
		}
		if err := finding.Apply.Run(t.Context(), nil); !errors.Is(err, refused) || ran != c.want || len(finding.Changes) != 3 {
			t.Errorf("%s ran %q of %v: %v", name, ran, finding.Changes, err)
		}
	}
}

func TestErrorShowsOnlyOnceItHasOutlastedTheGrace(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		var broken atomic.Bool
		probe := observer("probe", func() error { return map[bool]error{true: errors.New("no answer")}[broken.Load()] })
		probe.Interval, probe.Grace = time.Second, 15*time.Second
		set := func(to bool, lasts time.Duration, want State) {
			t.Helper()
			broken.Store(to)
			time.Sleep(lasts)
			wantState(t, e, "probe", want, "")
		}
		broken.Store(true)
		start(t, e, probe)
		set(true, time.Second, Waiting) // it has never worked, so there is no grace
		for range 3 {
			set(false, 5*time.Second, Done)
			set(true, 10*time.Second, Done)
		}
		set(true, 10*time.Second, Waiting)
		set(false, 3*time.Second, Done)
	})
}
