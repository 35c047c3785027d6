package fleet

import (
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// Summarize boils a node's record down to its one most telling step, leaving out the step that is
// named self: the reporter's own trouble would otherwise feed back into the report.
func Summarize(r checkpoint.Record, self string) ec2.Status {
	status := ec2.Status{Cluster: r.Cluster, Profile: r.Profile, State: ec2.StatusWorking}
	if r.Ready() {
		status.State = ec2.StatusReady
	}
	for _, state := range []engine.State{engine.Failed, engine.Waiting, engine.Running} {
		for _, s := range r.Steps {
			if s.State == state && !s.Advisory {
				if status.Step = s.Name; s.Error != nil {
					status.State, status.Trouble = string(state), s.Error.Message
				}
				return status
			}
		}
	}
	if status.State != ec2.StatusReady {
		return status
	}
	// A ready node may still have news, of its own or as the steward.
	others := slices.DeleteFunc(slices.Concat(r.Steps, r.Steward), func(s engine.Status) bool { return s.Name == self })
	for _, news := range []func(engine.Status) string{failure, warning, drift, wait} {
		for _, s := range others {
			if status.Trouble = news(s); status.Trouble != "" {
				status.Step = s.Name
				return status
			}
		}
	}
	return status
}

func failure(s engine.Status) string { return errorIn(s, engine.Failed) }
func wait(s engine.Status) string    { return errorIn(s, engine.Waiting) }
func warning(s engine.Status) string { return s.Warning }

func drift(s engine.Status) string {
	if s.State != engine.Drifted {
		return ""
	}
	return "drifted: " + s.Held
}

func errorIn(s engine.Status, state engine.State) string {
	if s.State != state || s.Error == nil {
		return ""
	}
	return s.Error.Message
}
