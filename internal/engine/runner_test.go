package engine

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

func content(e *Engine, name string) string {
	data, _ := e.View.ReadFile("/" + name)
	return string(data)
}

func TestNewSpecCancelsOnlyTheApplyThatItChanges(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		r := start(t, e, slowFile("hangs", "old", 2*time.Hour), slowFile("unchanged", "same", time.Minute), slowFile("quick", "old", 0))
		time.Sleep(30 * time.Second)
		replace(t, r, slowFile("hangs", "new", 0), slowFile("unchanged", "same", time.Minute), slowFile("quick", "new", 0))
		synctest.Wait()
		if content(e, "hangs") != "new" || content(e, "quick") != "new" {
			t.Error("the new spec waits for an apply of the old")
		}
		time.Sleep(31 * time.Second)
		if s := e.Statuses.Get("unchanged"); s.State != Done || s.Applies != 1 {
			t.Errorf("an apply that the new spec doesn't concern was disturbed: %+v", s)
		}
	})
}

func TestChangeReachesAnApplyThatIsTwoSpecsOld(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		r := start(t, e, slowFile("a", "old", 2*time.Hour))
		for _, step := range []Step{slowFile("a", "old", 2*time.Hour), slowFile("a", "new", 0)} {
			time.Sleep(time.Second)
			replace(t, r, step)
		}
		synctest.Wait()
		if got := content(e, "a"); got != "new" {
			t.Errorf("got %q", got)
		}
	})
}

func TestUninterruptibleApplyFinishesBeforeItsSuccessorStarts(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		old := slowFile("a", "old", time.Minute)
		old.Uninterruptible = true
		r := start(t, e, old)
		time.Sleep(time.Second)
		replace(t, r, slowFile("a", "new", 10*time.Second))
		time.Sleep(time.Minute)
		first := content(e, "a")
		time.Sleep(10 * time.Second)
		if second := content(e, "a"); first != "old" || second != "new" {
			t.Errorf("got %q, and then %q", first, second)
		}
	})
}

func TestRenamedStepWaitsForItsPredecessorThroughAnotherSpec(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		old := slowFile("a", "old", time.Minute)
		old.Uninterruptible = true
		r := start(t, e, old)
		for range 2 {
			time.Sleep(time.Second)
			replace(t, r, file("b"))
		}
		time.Sleep(time.Second)
		early := e.View.Exists("/b")
		if time.Sleep(time.Minute); early || !e.View.Exists("/b") {
			t.Errorf("it ran beside its predecessor: %t", early)
		}
	})
}

func TestStepBehindAHungOneDoesNotStayDone(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		r := start(t, e, file("a"), file("b", "a"))
		time.Sleep(time.Minute)
		replace(t, r, slowFile("a", "new", 2*time.Hour), file("b", "a"))
		time.Sleep(time.Second)
		wantState(t, e, "b", Done, "") // a new spec alone must not make a node unready
		time.Sleep(10 * time.Second)
		wantState(t, e, "a", Running, "")
		wantState(t, e, "b", Pending, "")
	})
}

func TestDutyWaitsForItsNeedsOnlyUntilTheNodeHasJoined(t *testing.T) {
	for _, joined := range []bool{false, true} {
		bubble(t, func(t *testing.T, e *Engine) {
			duty := file("duty", "broken")
			duty.Mode = Duty
			steps := []Step{observer("broken", func() error { return fault.Fail("no") }), duty, file("repair", "broken")}
			if err := e.Start(t.Context()).Replace(steps, Policy{Interval: time.Minute, Joined: func() bool { return joined }}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			if e.View.Exists("/duty") != joined || e.View.Exists("/repair") {
				t.Errorf("joined: %t; the duty is %s, the repair %s", joined, e.Statuses.Get("duty").State, e.Statuses.Get("repair").State)
			}
		})
	}
}

func TestDutyStartsWhenTheNodeJoinsThoughANeedIsStuck(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		var joined atomic.Bool
		duty := file("duty", "broken")
		duty.Mode = Duty
		steps := []Step{observer("broken", func() error { return fault.Wait("not yet") }), duty}
		if err := e.Start(t.Context()).Replace(steps, Policy{Interval: time.Minute, Joined: joined.Load}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		wantState(t, e, "duty", Pending, "")
		joined.Store(true)
		time.Sleep(2 * resultLasts)
		wantState(t, e, "duty", Done, "")
	})
}

func TestStepKeepsItsResultWhileItsNeedIsOnlySlow(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		runner := e.Start(t.Context())
		for _, takes := range []time.Duration{0, 4 * resultLasts} {
			steps := []Step{observer("slow", func() error { time.Sleep(takes); return nil }), file("next", "slow")}
			if err := runner.Replace(steps, Policy{Interval: time.Hour}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(3 * resultLasts)
			wantState(t, e, "next", Done, "")
		}
		time.Sleep(2 * resultLasts)
	})
}

func TestStepThatIsInPlaceButBrokenHoldsNothingUp(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		broken := Step{Name: "broken", Check: func(context.Context, host.View) (Finding, error) {
			return Finding{InPlace: true}, fault.Wait("its pods crash")
		}}
		if err := e.Start(t.Context()).Replace([]Step{broken, file("cure", "broken")}, Policy{Interval: time.Minute}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		wantState(t, e, "broken", Waiting, "its pods crash")
		wantState(t, e, "cure", Done, "")
	})
}

func TestMachineLockDelaysOnlyChangesToTheMachine(t *testing.T) {
	bubble(t, func(t *testing.T, e *Engine) {
		release, err := e.Machine.LockMachine(t.Context(), func() {})
		if err != nil {
			t.Fatal(err)
		}
		var drained atomic.Bool
		start(t, e, file("a"), always("drain", OnCluster(func(context.Context) error { drained.Store(true); return nil })))
		time.Sleep(time.Minute)
		if s := e.Statuses.Get("a"); e.View.Exists("/a") || !strings.Contains(s.Doing, "another agent process") || !drained.Load() {
			t.Errorf("drained: %t; a is %+v", drained.Load(), s)
		}
		release()
		time.Sleep(5 * time.Second)
		wantState(t, e, "a", Done, "")
	})
}

func TestAgentsAtOnceMakeAChangeOnceAndDelayNoOtherStep(t *testing.T) {
	bubble(t, func(t *testing.T, daemon *Engine) {
		var all sync.WaitGroup
		var applies atomic.Int32
		for range 3 {
			all.Go(func() {
				e := &Engine{View: daemon.View, Machine: daemon.Machine, Log: daemon.Log, Statuses: &Memory{}}
				if err := e.Converge(t.Context(), []Step{slowFile("download", "", time.Minute)}); err != nil {
					t.Error(err)
				}
				applies.Add(int32(e.Statuses.Get("download").Applies))
			})
		}
		time.Sleep(time.Second)
		start(t, daemon, file("certificates"))
		time.Sleep(2 * time.Second)
		wantState(t, daemon, "certificates", Done, "")
		if all.Wait(); applies.Load() != 1 {
			t.Errorf("the change was made %d times", applies.Load())
		}
	})
}
