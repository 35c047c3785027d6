package fleet

import (
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/launch"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// separator stands between the troubles in a tag. Each but the first begins with its step's name.
const separator = " | "

// Summarize turns a node's record into its tag: the state, and all of its troubles, worst first.
// It leaves out the step named self, whose own trouble would otherwise feed back into the tag.
func Summarize(r checkpoint.Record, self string) ec2.Status {
	status := ec2.Status{Cluster: r.Cluster, Profile: r.Profile, State: ec2.StatusWorking}
	status.Runs = ec2.Software{Revision: r.Revision, Kubernetes: r.Kubernetes, Kubelet: r.Kubelet, Containerd: r.Containerd}
	var required, others []engine.Status
	for _, s := range r.Steps {
		switch {
		case s.Name == self:
		case s.Advisory || s.State.Settled():
			others = append(others, s)
		default:
			required = append(required, s)
		}
	}
	all := troubles(required)
	if r.Ready() {
		status.State = ec2.StatusReady
	} else if len(all) > 0 && all[0].state != engine.Done {
		status.State = string(all[0].state)
	} else if at := slices.IndexFunc(required, func(s engine.Status) bool { return s.State == engine.Running }); at >= 0 {
		status.Step = required[at].Name
	}
	all = append(all, troubles(append(others, r.Steward...))...)
	for _, warning := range r.Warnings {
		all = append(all, trouble{step: "checkpoint", text: warning})
	}
	if len(all) > 0 && status.State != ec2.StatusWorking {
		status.Step, all[0].step = all[0].step, ""
	}
	if gaveUp(status) {
		all = all[:1] // the rest repeats the reason, or follows from leaving the cluster
	}
	status.Trouble = joinWithin(all, status.Room())
	return status
}

// Stopped is the last tag of a daemon that is being stopped. The node waits rather than fails,
// since a reboot stops the daemon too. A launch that was given up keeps its reason.
func Stopped(last ec2.Status) ec2.Status {
	if gaveUp(last) {
		return last
	}
	return ec2.Status{
		Cluster: last.Cluster, Profile: last.Profile, Member: last.Member, Runs: last.Runs, State: ec2.StatusWaiting, Step: "daemon",
		Trouble: "the agent was stopped, by systemctl stop, agent reset or a shutdown",
	}
}

func gaveUp(s ec2.Status) bool { return s.State == ec2.StatusFailed && s.Step == launch.StepName }

// trouble is one thing that a step has to tell. The state of a warning is done.
type trouble struct {
	step       string
	state      engine.State
	text, hint string
}

// troubles returns all that the steps have to tell, worst first: failures, waits, drift, warnings.
func troubles(steps []engine.Status) []trouble {
	var all []trouble
	for _, state := range []engine.State{engine.Failed, engine.Waiting} {
		for _, s := range steps {
			if s.State == state && s.Error != nil {
				all = append(all, trouble{s.Name, state, s.Error.Message, s.Error.Hint})
			}
		}
	}
	for _, s := range steps {
		if s.State == engine.Drifted {
			all = append(all, trouble{s.Name, s.State, "drifted: " + s.Held, ""})
		}
	}
	for _, s := range steps {
		if s.Warning != "" {
			all = append(all, trouble{s.Name, engine.Done, s.Warning, ""})
		}
	}
	return all
}

// joinWithin shortens the longest troubles until all fit in room bytes, so that none hides another.
// The first is the worst, and may be several times as long as the rest.
func joinWithin(all []trouble, room int) string {
	const firstShare = 4
	texts := make([]string, len(all))
	for i, t := range all {
		texts[i] = oneLine(redact.Secrets(t.text))
	}
	parts := make([]string, len(all))
	for limit := room; ; limit-- {
		for i, t := range all {
			share := limit
			if i == 0 {
				share *= firstShare
			}
			parts[i] = rendezvous.Shorten(texts[i], share)
			if t.step != "" {
				parts[i] = t.step + ": " + parts[i]
			}
		}
		// Of very many troubles the last are cut off, so that the first stays long enough to read.
		if joined := strings.Join(parts, separator); len(joined) <= room || limit <= 16 {
			return rendezvous.Shorten(joined, room)
		}
	}
}

// oneLine makes text that anybody may have written safe to print in a line of its own.
func oneLine(text string) string { return strings.Join(strings.Fields(redact.Controls(text)), " ") }
