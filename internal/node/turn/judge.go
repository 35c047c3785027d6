package turn

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// judgeLimit keeps a check that hangs, as on an API server that is down, from delaying a turn that must go back.
const judgeLimit = 20 * time.Second

// Judge implements Node. The daemon's own results won't do: a step that was done keeps that state for a
// while, and may not have looked since the change.
func (l *Local) Judge(ctx context.Context, since time.Time) (troubles []Trouble) {
	ctx, cancel := context.WithTimeout(ctx, judgeLimit)
	defer cancel()
	site := l.Site()
	steps := site.Steps()
	outcomes := make([]engine.Outcome, len(steps))
	var checks sync.WaitGroup
	for i := range steps {
		checks.Go(func() { outcomes[i] = engine.Plan(ctx, l.Machine.View(), steps[i:i+1])[0] })
	}
	checks.Wait()
	statuses := l.Statuses()
	for _, o := range outcomes {
		if trouble, has := troubleOf(o, statusOf(statuses, o.Step.Name), site, since); has {
			trouble.Step, trouble.Network = o.Step.Name, slices.Contains(site.Network, o.Step.Name)
			troubles = append(troubles, trouble)
		}
	}
	return troubles
}

func troubleOf(o engine.Outcome, status engine.Status, site *Site, since time.Time) (Trouble, bool) {
	if o.Err != nil {
		return Trouble{Err: o.Err, Hard: fault.Failed(o.Err) || fault.Crashed(o.Err)}, true
	}
	var trouble Trouble
	if changes := o.Finding.Changes; len(changes) > 0 {
		leave := site.Answer.Leave
		reportOnly := site.Answer.Adopted || site.Config.Spec.Reconcile.Mode == spec.Report && !leave.ByHand
		if reportOnly || o.Finding.Apply == nil || host.RestartsOthers(changes, leave.Restarts) {
			return Trouble{}, false // drift
		}
		trouble.Due, trouble.Disruptive = true, host.RestartsOthers(changes, nil)
	} else if status.State.Settled() {
		return Trouble{}, false
	}
	// Only the daemon knows why a change can't be made.
	if status.Error != nil {
		trouble.Err = errors.New(status.Error.Message)
		trouble.Hard = trouble.Due && status.State == engine.Failed && status.Error.Time.After(since)
	}
	return trouble, true
}
