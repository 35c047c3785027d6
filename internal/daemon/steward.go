package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// Steward is the cluster-wide work, which the control plane that holds the Lease does.
type Steward struct {
	// After names the step by which this node joins.
	After    string
	Election kube.Election
	// Steps is called anew for each term, so that nothing remembered in one is trusted in the next. It
	// also names the add-ons that the steps may restart.
	Steps func() (steps []engine.Step, permits []string)
	// Ended is called after each term. Optional.
	Ended func()
}

// stewardship is this node's part in being the steward. The election outlasts changes of the spec.
type stewardship struct {
	daemon *Daemon
	// eligible is closed once this node is a control plane that has joined.
	eligible chan struct{}
	// observed gets a value when the outcome of the last try at the Lease has changed.
	observed chan struct{}

	mu      sync.Mutex
	work    Work
	started bool
	runner  *engine.Runner // nil between terms
	holder  string
	err     error
}

func newStewardship(d *Daemon) *stewardship {
	return &stewardship{daemon: d, eligible: make(chan struct{}), observed: make(chan struct{}, 1)}
}

func (s *stewardship) assign(work Work) {
	s.mu.Lock()
	s.work = work
	s.mu.Unlock()
	s.revise()
	s.consider()
}

func (s *stewardship) revise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runner != nil {
		s.replaceSteps()
	}
}

// consider enters the election if this node may. That depends on no step's result, so that a
// setting which fails on every control plane doesn't leave the cluster without a steward.
func (s *stewardship) consider() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started && s.work.Steward != nil && state.HasJoined(s.daemon.Machine) {
		s.started = true
		close(s.eligible)
	}
}

func (s *stewardship) run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-s.eligible:
	}
	election := s.steward().Election
	election.Observe = s.observe
	election.Run(ctx, s.lead)
}

// steward is never nil once the node is eligible, since a node that has joined keeps its role.
func (s *stewardship) steward() *Steward {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.work.Steward
}

func (s *stewardship) lead(term context.Context) {
	d := s.daemon
	d.Log.Info("this node is now the steward")
	runner := d.engine(d.Keeper.Steward(), nil).Start(term)
	s.setRunner(runner)
	<-term.Done()
	s.setRunner(nil)
	runner.Wait()
	if ended := s.steward().Ended; ended != nil {
		ended()
	}
	d.Keeper.SetStewardSteps(nil)
	d.Log.Info("this node is no longer the steward")
}

func (s *stewardship) setRunner(runner *engine.Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runner = runner; runner != nil {
		s.replaceSteps()
	}
}

func (s *stewardship) replaceSteps() {
	steps, permits := s.work.Steward.Steps()
	s.daemon.Keeper.SetStewardSteps(steps)
	s.daemon.replace(s.runner, steps, engine.Policy{Interval: s.work.Interval, Hold: holdOnCluster(s.work, permits)})
}

func (s *stewardship) observe(holder string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder == s.holder && err == nil && s.err == nil {
		return
	}
	s.holder, s.err = holder, err
	select {
	case s.observed <- struct{}{}:
	default:
	}
}

// leaseStep shows who holds the Lease, or why this node can't read or write it.
func (s *stewardship) leaseStep(after string) engine.Step {
	return engine.Step{
		Name: "lease", Needs: []string{after}, Mode: engine.Duty, Advisory: true, MaxBackoff: time.Minute,
		Watch: func(ctx context.Context, changed func()) {
			for {
				select {
				case <-ctx.Done():
					return
				case <-s.observed:
					changed()
				}
			}
		},
		Check: func(context.Context, host.View) (engine.Finding, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.holder == "" {
				return engine.Finding{}, s.err
			}
			return engine.Finding{Note: "the steward is " + s.holder}, nil
		},
	}
}
