package turn

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// StepName names the step that shows a node's turns. Its lock guards their record.
const StepName = "revision"

const (
	// The time between steps: during a turn, after an error, and at other times.
	busyPause  = time.Second
	errorPause = 3 * time.Second
	idlePause  = time.Minute
	// Images that are still in use are tried again ever more rarely, up to longestTidyPause.
	longestTidyPause = time.Hour
)

// Runner drives a Taker on the real machine, for as long as the daemon runs.
type Runner struct {
	Local *Local
	// Connect returns the node's access to the cluster. It is called once the node has joined.
	Connect func() *API
	Log     *slog.Logger

	once  sync.Once
	woken chan struct{}

	mu     sync.Mutex
	shown  engine.Finding
	failed error
}

// Step returns the step that runs the Taker, and shows what it does. Unlike the steps that a turn
// switches to a new spec, it must never be replaced.
func (r *Runner) Step(needs ...string) engine.Step {
	return engine.Step{
		Name: StepName, Needs: needs, Mode: engine.Duty, Advisory: true, Grace: 30 * time.Second, Watch: r.run,
		Check: func(context.Context, host.View) (engine.Finding, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.shown, r.failed
		},
	}
}

// Wake has the Taker look at the node now.
func (r *Runner) Wake() {
	select {
	case r.wakes() <- struct{}{}:
	default:
	}
}

func (r *Runner) wakes() chan struct{} {
	r.once.Do(func() { r.woken = make(chan struct{}, 1) })
	return r.woken
}

func (r *Runner) run(ctx context.Context, changed func()) {
	for r.Local.Site() == nil || !state.HasJoined(r.Local.Machine) {
		if !r.pause(ctx, idlePause) {
			return
		}
	}
	api := r.Connect()
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() { api.Watch(ctx, r.Wake) })

	taker := &Taker{Node: r.Local, Cluster: api, Now: time.Now}
	var tidy tidier
	for {
		var again bool
		err := fault.Recovered(func() error {
			release, err := r.Local.Machine.LockStep(ctx, StepName, func() {})
			if err != nil {
				return err
			}
			defer release()
			if !state.HasJoined(r.Local.Machine) { // as during a restore
				return nil
			}
			if again, err = taker.Step(ctx); again || err != nil {
				return err
			}
			return tidy.run(ctx, taker)
		})()
		if ctx.Err() != nil {
			return
		}
		if r.show(taker, err) {
			changed()
		}
		switch {
		case again:
		case taker.record.Turn.Stage.Active():
			sleep(ctx, busyPause) // the steps' results change all the time now, and a judgment is costly
		case err != nil:
			r.pause(ctx, errorPause)
		case len(taker.record.OldImages) > 0:
			r.pause(ctx, min(max(time.Until(tidy.next), busyPause), idlePause))
		default:
			r.pause(ctx, idlePause)
		}
	}
}

// pause reports whether ctx still runs.
func (r *Runner) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-r.wakes():
		sleep(ctx, 100*time.Millisecond) // wakes come in bursts
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// show reports whether the step has something new to show.
func (r *Runner) show(t *Taker, err error) bool {
	turn := t.record.Turn
	shown := engine.Finding{Note: revision.Name(t.self.InForce.Spec)}
	switch ahead := t.self.Ahead.Revision; {
	case turn.Stage.Active():
		shown.Note = strings.TrimSuffix(fmt.Sprintf("%s for revision %s: %s", turn.Stage, turn.Order.Revision, cmp.Or(turn.Why, t.waiting)), ": ")
	case turn.Stage == revision.Failed && (ahead != "" || turn.Order.Revision == shown.Note):
		shown.Warning = fmt.Sprintf("revision %s has failed on this node: %s", turn.Order.Revision, turn.Why)
	case ahead != "" && ahead != shown.Note:
		shown.Note += "; " + ahead + " is published, and waits for this node's turn"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if turn.Stage.Active() && shown.Note != r.shown.Note {
		r.Log.Info(shown.Note, "step", StepName)
	}
	differs := shown.Note != r.shown.Note || shown.Warning != r.shown.Warning || fmt.Sprint(err) != fmt.Sprint(r.failed)
	r.shown, r.failed = shown, err
	return differs
}

// tidier paces Taker.Tidy.
type tidier struct {
	after time.Time // the end of the turn that it last tidied up after
	next  time.Time
}

func (t *tidier) run(ctx context.Context, taker *Taker) error {
	ended := taker.record.Turn.Since
	if ended.Equal(t.after) && time.Now().Before(t.next) {
		return nil
	}
	err := taker.Tidy(ctx)
	t.after, t.next = ended, time.Now().Add(min(time.Since(ended)/2, longestTidyPause))
	return err
}
