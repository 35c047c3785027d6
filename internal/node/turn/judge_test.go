package turn

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestWhatCountsAsTrouble(t *testing.T) {
	since := time.Now()
	due := func(restarts string) engine.Outcome {
		apply := engine.OnMachine(func(context.Context, *host.Machine) error { return nil })
		return engine.Outcome{Finding: engine.Finding{Changes: []host.Change{{Restarts: restarts}}, Apply: apply}}
	}
	failed := func(after time.Duration) engine.Status {
		return engine.Status{State: engine.Failed, Error: &engine.Problem{Message: "disk full", Time: since.Add(after)}}
	}
	for name, c := range map[string]struct {
		outcome                     engine.Outcome
		status                      engine.Status
		adopted, reportOnly, byHand bool
		want                        *Trouble
		err                         string
	}{
		"done":                     {status: engine.Status{State: engine.Done}},
		"not yet seen as done":     {status: engine.Status{State: engine.Pending}, want: &Trouble{}},
		"waiting":                  {outcome: engine.Outcome{Err: fault.Wait("starting")}, want: &Trouble{}, err: "starting"},
		"crashed":                  {outcome: engine.Outcome{Err: fault.Crash("exits")}, want: &Trouble{Hard: true}, err: "exits"},
		"failed":                   {outcome: engine.Outcome{Err: fault.Fail("broken")}, want: &Trouble{Hard: true}, err: "broken"},
		"due, though it was done":  {outcome: due(""), status: engine.Status{State: engine.Done}, want: &Trouble{Due: true}},
		"a permitted restart":      {outcome: due(revision.Kubelet), want: &Trouble{Due: true, Disruptive: true}},
		"another restart":          {outcome: due(revision.Containerd)},
		"drift with no repair":     {outcome: engine.Outcome{Finding: engine.Finding{Changes: []host.Change{{}}}}},
		"adopted":                  {outcome: due(""), adopted: true, byHand: true},
		"report mode":              {outcome: due(""), reportOnly: true},
		"report mode, by hand":     {outcome: due(""), reportOnly: true, byHand: true, want: &Trouble{Due: true}},
		"a change that has failed": {outcome: due(""), status: failed(time.Second), want: &Trouble{Due: true, Hard: true}, err: "disk full"},
		"a failure from before":    {outcome: due(""), status: failed(-time.Second), want: &Trouble{Due: true}, err: "disk full"},
		"a failure that is over":   {status: failed(time.Second), want: &Trouble{}, err: "disk full"},
	} {
		t.Run(name, func(t *testing.T) {
			site := &Site{}
			site.Answer.Adopted, site.Answer.Leave.ByHand, site.Answer.Leave.Restarts = c.adopted, c.byHand, []string{revision.Kubelet}
			if site.Config.Spec = new(spec.Cluster); c.reportOnly {
				site.Config.Spec.Reconcile.Mode = spec.Report
			}
			got, has := troubleOf(c.outcome, c.status, site, since)
			var message string
			if got.Err != nil {
				message, got.Err = fmt.Sprint(got.Err), nil
			}
			if has != (c.want != nil) || has && got != *c.want || message != c.err {
				t.Errorf("got %+v (%s), %t", got, message, has)
			}
		})
	}
}
