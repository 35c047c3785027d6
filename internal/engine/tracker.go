package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// tracker keeps one step's Status in the StatusStore, and logs each change to it. All that the agent
// shows of a step passes through here, so it masks the secrets in every text. It is safe for
// concurrent use, since an apply may call Progress from any goroutine.
type tracker struct {
	statuses StatusStore
	log      *slog.Logger

	mu     sync.Mutex
	status Status
}

func newTracker(e *Engine, step Step) *tracker {
	t := &tracker{statuses: e.Statuses, log: e.Log.With("step", step.Name), status: e.Statuses.Get(step.Name)}
	t.update(func(s *Status) {
		s.Name, s.Needs, s.Advisory, s.Health, s.Input = step.Name, step.Needs, step.Advisory, step.Health, shownInput(step.Input)
		s.State = cmp.Or(s.State, Pending)
	})
	return t
}

// inputSalt is new in each process.
var inputSalt = rand.Text()

// shownInput still changes when the input does. Anyone may read it, and could test guesses at a
// password against a plain digest of the spec.
func shownInput(input string) string {
	if input == "" {
		return ""
	}
	return Hash(inputSalt, input)
}

func (t *tracker) done() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status.State == Done
}

// pending records that the step waits for its needs.
func (t *tracker) pending() {
	t.update(func(s *Status) { s.enter(Pending) })
}

// started records that its needs are met.
func (t *tracker) started() {
	t.update(func(s *Status) {
		if s.Finished.IsZero() && s.Started.IsZero() {
			s.Started = time.Now()
		}
		if s.State == Pending {
			s.enter(Running)
		}
	})
}

func (t *tracker) applying(changes []host.Change) {
	level := slog.LevelInfo
	t.update(func(s *Status) {
		s.Applies++
		if s.Error != nil {
			level = slog.LevelDebug // this is a retry, and the error stays on show until it is over
		} else {
			s.enter(Running)
		}
	})
	for _, change := range changes {
		t.log.Log(context.Background(), level, redact.Secrets(change.Summary))
	}
}

func (t *tracker) progress(doing string) {
	doing = redact.Secrets(doing)
	t.log.Info(doing)
	t.update(func(s *Status) {
		if s.Doing = doing; s.State.Settled() {
			s.enter(Running)
		}
	})
}

// conclude records the end of an attempt.
func (t *tracker) conclude(finding Finding, held string, err error) {
	finding.Note, finding.Warning = redact.Secrets(finding.Note), redact.Secrets(finding.Warning)
	t.update(func(s *Status) {
		if s.Finished.IsZero() || !s.State.Settled() {
			s.Attempts++
		}
		if finding.Warning != "" && finding.Warning != s.Warning {
			t.log.Warn(finding.Warning)
		}
		s.Note, s.Warning, s.Doing, s.Held, s.Changes, s.Restarts = finding.Note, finding.Warning, "", held, nil, nil
		if finding.Gauges != nil || err == nil {
			s.Gauges = finding.Gauges
		}
		if err != nil {
			t.fail(s, err)
			return
		}
		s.Error = nil
		if s.Finished.IsZero() {
			s.Finished = time.Now()
		}
		if held == "" {
			if s.enter(Done) {
				t.log.Info("done")
			}
			return
		}
		for _, change := range finding.Changes {
			s.Changes = append(s.Changes, redact.Secrets(change.Summary))
			if change.Disruptive() && finding.Apply != nil && !slices.Contains(s.Restarts, change.Restarts) {
				s.Restarts = append(s.Restarts, change.Restarts)
			}
		}
		if s.enter(Drifted) {
			t.log.Warn("drifted: "+held, "changes", s.Changes)
		}
	})
}

func (t *tracker) fail(s *Status, err error) {
	state, level := Waiting, slog.LevelInfo
	if fault.Failed(err) {
		state, level = Failed, slog.LevelError
	}
	problem := &Problem{Message: redact.Secrets(err.Error()), Hint: redact.Secrets(fault.Remedy(err)), Time: time.Now()}
	if !s.enter(state) && s.Error != nil && s.Error.Message == problem.Message {
		return
	}
	if s.Error == nil {
		s.FirstError = problem
	}
	s.Error = problem
	log := t.log
	if problem.Hint != "" {
		log = log.With("hint", problem.Hint)
	}
	if panicked, ok := errors.AsType[*fault.Panic](err); ok {
		log = log.With("stack", panicked.Stack)
	}
	log.Log(context.Background(), level, string(state)+": "+problem.Message)
}

func (t *tracker) update(change func(*Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
	t.statuses.Put(t.status)
}

// enter moves to a state, and reports whether it is a new one.
func (s *Status) enter(state State) bool {
	if s.State == state {
		return false
	}
	s.State, s.Since = state, time.Now()
	return true
}
