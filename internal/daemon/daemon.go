// Package daemon keeps a node's steps running: it starts them when the spec is known, starts them
// anew when it changes, runs the steward's while this node holds the Lease, and tells systemd.
package daemon

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Work is what one version of the spec asks of this node.
type Work struct {
	Identity checkpoint.Identity
	Steps    func() []engine.Step
	// Interval is how often done steps are checked again.
	Interval time.Duration
	// ReportOnly turns repair off.
	ReportOnly bool
	// Steward is nil on a worker.
	Steward *Steward
	// Outdated is closed when there is newer Work.
	Outdated <-chan struct{}
}

// Steward is the cluster-wide work.
type Steward struct {
	// After names the node's step that must be done first.
	After string
	// Lead competes for the Lease until its context ends, and calls run for each term won.
	Lead  func(ctx context.Context, run func(context.Context))
	Steps func() []engine.Step
}

// Source finds the work.
type Source interface {
	// Steps are those that find it. They run for as long as the daemon does.
	Steps() []engine.Step
	// Work waits until there is some, and returns the latest. It fails only if ctx ends.
	Work(ctx context.Context) (Work, error)
}

// Daemon is `agent run`.
type Daemon struct {
	Machine *host.Machine
	Keeper  *checkpoint.Keeper
	Source  Source
	Log     *slog.Logger
	// Explain rewords errors before they are shown or stored. Optional.
	Explain func(error) error
	// Observe is told of each new version of the record. Optional.
	Observe func(checkpoint.Record)
	// Once ends the run when the node is ready, or a step has failed.
	Once bool

	lock    *host.Lock
	records watch
}

// Run returns when ctx ends, or as Once says.
func (d *Daemon) Run(ctx context.Context) error {
	d.lock = d.Machine.ChangeLock()
	if d.Once {
		d.Keeper.Distrust()
	}
	// The keeper outlives the steps, so that their last words are written.
	keeping, stopKeeping := context.WithCancel(context.WithoutCancel(ctx))
	kept := make(chan struct{})
	go func() { defer close(kept); d.Keeper.Run(keeping, d.observe) }()
	defer func() { stopKeeping(); <-kept }()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return d.engine(time.Hour, d.Keeper.Node(), nil).Run(ctx, nil, d.Source.Steps()) })
	group.Go(func() error { return d.runNode(ctx) })
	group.Go(func() error { return d.runSteward(ctx) })
	group.Go(func() error { d.feedWatchdog(ctx); return nil })
	if d.Once {
		group.Go(func() error { defer stop(); return d.awaitVerdict(ctx) })
	}
	return group.Wait()
}

func (d *Daemon) engine(interval time.Duration, record engine.Record, hold func(engine.Step, []host.Change) string) *engine.Engine {
	return &engine.Engine{Machine: d.Machine, Lock: d.lock, Log: d.Log, Explain: d.Explain, Interval: interval, Record: record, Hold: hold}
}

// eachWork calls run with the latest work, again and again, until ctx ends or run fails.
func (d *Daemon) eachWork(ctx context.Context, run func(Work) error) error {
	for ctx.Err() == nil {
		work, err := d.Source.Work(ctx)
		if err != nil {
			break
		}
		if err := run(work); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) runNode(ctx context.Context) error {
	return d.eachWork(ctx, func(work Work) error {
		d.Keeper.Identify(work.Identity)
		steps := work.Steps()
		d.Keeper.Resolve(append(d.Source.Steps(), steps...))
		return d.engine(work.Interval, d.Keeper.Node(), nodePolicy(d.Machine, work)).Run(ctx, work.Outdated, steps)
	})
}

func (d *Daemon) runSteward(ctx context.Context) (err error) {
	var steward *Steward
	// The role can still change while the node hasn't joined, so look at each version.
	for steward == nil {
		work, stopped := d.Source.Work(ctx)
		if stopped != nil || ctx.Err() != nil {
			return nil
		}
		if work.Steward != nil && d.await(ctx, work.Outdated, func(r checkpoint.Record) bool { return settled(r.Steps, work.Steward.After) }) {
			steward = work.Steward
		} else {
			d.await(ctx, work.Outdated, func(checkpoint.Record) bool { return false })
		}
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	steward.Lead(ctx, func(term context.Context) {
		d.Log.Info("this node is now the steward")
		defer d.Keeper.Resign()
		err = d.eachWork(term, func(work Work) error {
			var steps []engine.Step
			if work.Steward != nil {
				steps = work.Steward.Steps()
			}
			d.Keeper.Appoint(steps)
			return d.engine(work.Interval, d.Keeper.Steward(), stewardPolicy(work)).Run(term, work.Outdated, steps)
		})
		if err != nil {
			stop()
		}
	})
	return err
}

func (d *Daemon) observe(r checkpoint.Record) {
	if r.Ready() {
		if err := noteReady(d.Machine); err != nil {
			d.Log.Debug("can't note that the node is ready", "error", err)
		}
	}
	notifyStatus(r)
	if d.Observe != nil {
		d.Observe(r)
	}
	d.records.announce()
}
