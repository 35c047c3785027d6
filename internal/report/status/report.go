// Package status turns the checkpoint into what people and monitors see: the
// screen of `agent status`, its timeline, metrics and the serial console.
//
// It reads files only, so it needs no root, daemon, AWS or Kubernetes.
package status

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/diagnose"
)

// State is the verdict on the node.
type State string

// The states of a node.
const (
	NotStarted State = "not-started" // the daemon is not running
	Working    State = "working"
	Waiting    State = "waiting"
	Failed     State = "failed"
	Ready      State = "ready"
)

// Report is the node's status at one moment. It is what --json prints.
type Report struct {
	State         State     `json:"state"`
	Time          time.Time `json:"time"`
	DaemonRunning bool      `json:"daemonRunning"`
	// ClusterHealthy is given by a control plane whose daemon is running, once it has looked.
	ClusterHealthy *bool `json:"clusterHealthy,omitempty"`
	// Notices are about the machine and the daemon, not about one step.
	Notices []Notice `json:"notices,omitempty"`
	checkpoint.Record
}

// Notice is something to know, and what to do about it.
type Notice struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// Read looks at the machine. Anything that it can't read becomes a notice in the report.
func Read(v host.View) Report {
	const start = "sudo systemctl start nodeboot; if it exits: sudo agent logs"
	record, err := checkpoint.Load(v)
	r := Report{State: NotStarted, Time: time.Now(), Record: record}
	r.FormatVersion = checkpoint.FormatVersion
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.notice("the agent has not run on this machine", start)
	case err != nil:
		r.notice(err.Error(), "the agent rebuilds it: sudo systemctl restart nodeboot")
	case !record.ThisBoot(v):
		r.notice("the agent has not run since this machine booted; the steps are from before", start)
	default:
		r.State, r.DaemonRunning = stateOf(record), record.DaemonRunning(v)
		if !r.DaemonRunning {
			if r.State != Failed {
				r.State = NotStarted // without the daemon, the recorded state may be out of date
			}
			r.notice("the daemon is not running; this is what it last saw", start)
		} else if healthy, judged := record.ClusterVerdict(); judged {
			r.ClusterHealthy = &healthy
		}
	}
	for _, warning := range record.Warnings {
		r.notice(warning, "")
	}
	for _, full := range diagnose.Disks(v) {
		r.notice(full.Error(), fault.Remedy(full))
	}
	return r
}

func (r *Report) notice(message, hint string) { r.Notices = append(r.Notices, Notice{message, hint}) }

// stateOf judges the node alone: it ignores advisory steps and the steward's steps.
func stateOf(r checkpoint.Record) State {
	has := func(state engine.State) bool {
		return slices.ContainsFunc(r.Steps, func(s engine.Status) bool { return !s.Advisory && s.State == state })
	}
	switch {
	case has(engine.Failed):
		return Failed
	case r.Ready():
		return Ready
	case has(engine.Waiting) && !has(engine.Running):
		return Waiting
	}
	return Working
}

func find(steps []engine.Status, name string) (engine.Status, bool) {
	at := slices.IndexFunc(steps, func(s engine.Status) bool { return s.Name == name })
	if at < 0 {
		return engine.Status{}, false
	}
	return steps[at], true
}
