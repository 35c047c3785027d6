// Package daemon is the process behind `agent run`. It polls the spec, keeps the node's steps
// running, runs the steward's steps while this node holds the Lease, and keeps the checkpoint.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// Work is what one version of the spec asks of this node.
type Work struct {
	Identity checkpoint.Identity
	Steps    []engine.Step
	// Interval is how often steps that are done are checked again.
	Interval time.Duration
	// ReportOnly turns repair off.
	ReportOnly bool
	// Leave is what the node's turn allows.
	Leave state.Leave
	// Steward is nil on a worker.
	Steward *Steward
}

// Daemon is `agent run`.
type Daemon struct {
	Machine *host.Machine
	Keeper  *checkpoint.Keeper
	Log     *slog.Logger
	// Explain rewords errors before they are shown or stored. Optional.
	Explain func(error) error
	// Observe is told of each new version of the record. Optional.
	Observe func(checkpoint.Record)
	// Once ends the run when the node is ready, or a step has failed.
	Once bool

	own     []engine.Step
	node    *engine.Runner
	steward *stewardship
	// stop ends the run, with Once's verdict or the error of a list of steps that can't be run.
	stop context.CancelCauseFunc
}

var (
	// ErrInterrupted ends a run with Once that was stopped before it had a verdict.
	ErrInterrupted = errors.New("stopped before the node was ready")

	errReady = errors.New("the node is ready")
)

// Run runs the daemon's own steps, which find the node's work and pass it to Assign. It returns
// when parent ends, or as Once says.
func (d *Daemon) Run(parent context.Context, own []engine.Step) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	d.own, d.stop = own, stop

	// The keeper outlives the steps, so that their last statuses are written.
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer stopKeeping()
	d.steward = newStewardship(d)
	d.Keeper.Flush() // before systemd hears that this daemon is up, and status reads the last one's results
	keeper.Go(func() { d.Keeper.Run(keeping, d.observe) })

	d.node = d.engine(d.Keeper.Node(), d.Machine).Start(ctx)
	finder := d.engine(d.Keeper.Node(), d.Machine).Start(ctx)
	d.replace(finder, own, engine.Policy{Interval: time.Hour})
	var others sync.WaitGroup
	others.Go(func() { d.steward.run(ctx) })
	others.Go(func() { d.feedWatchdog(ctx) })

	finder.Wait() // first, as its steps call Assign
	d.node.Wait()
	others.Wait()
	switch err := context.Cause(ctx); {
	case errors.Is(err, errReady):
		return nil
	case !errors.Is(err, context.Cause(parent)):
		return err
	case d.Once:
		return ErrInterrupted
	}
	return nil
}

// Assign replaces the node's work. It doesn't block, and only the steps given to Run may call it.
func (d *Daemon) Assign(work Work) {
	steps := work.Steps
	if work.Steward != nil {
		steps = append(slices.Clip(steps), d.steward.leaseStep(work.Steward.After))
	}
	d.Keeper.Identify(work.Identity)
	d.Keeper.SetSteps(slices.Concat(d.own, steps))
	joined := func() bool { return state.HasJoined(d.Machine) }
	d.replace(d.node, steps, engine.Policy{Interval: work.Interval, Hold: holdOnNode(d.Machine, work), Joined: joined})
	d.steward.assign(work)
}

// ReviseSteward has the steward's steps made anew, if this node runs them.
func (d *Daemon) ReviseSteward() { d.steward.revise() }

func (d *Daemon) engine(statuses engine.StatusStore, m *host.Machine) *engine.Engine {
	return &engine.Engine{View: d.Machine.View(), Machine: m, Log: d.Log, Explain: d.Explain, Statuses: statuses}
}

func (d *Daemon) replace(runner *engine.Runner, steps []engine.Step, policy engine.Policy) {
	if err := runner.Replace(steps, policy); err != nil {
		d.stop(err)
	}
}

func (d *Daemon) observe(r checkpoint.Record) {
	if r.SetUp() {
		if err := noteReady(d.Machine); err != nil {
			d.Log.Debug("can't note that the node is ready", "error", err)
		}
	}
	notifyStatus(r)
	if d.Observe != nil {
		d.Observe(r)
	}
	d.steward.consider()
	if verdict := verdict(r); d.Once && verdict != nil {
		d.stop(verdict)
	}
}

// verdict returns errReady when the node is ready, and the steward too if it is here; or the error
// of a step that has failed; or nil while there is neither.
func verdict(r checkpoint.Record) error {
	ready := r.Resolved
	for _, s := range slices.Concat(r.Steps, r.Steward) {
		switch {
		case s.Advisory:
		case s.State == engine.Failed && s.Error != nil:
			return fault.Fail("%s: %s", s.Name, s.Error.Message).Hint("%s", s.Error.Hint)
		case !s.State.Settled():
			ready = false
		}
	}
	if ready {
		return errReady
	}
	return nil
}
