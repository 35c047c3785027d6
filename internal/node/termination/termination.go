// Package termination takes a node out of service when AWS gives notice, and puts it back if it returns.
//
// The node does all of it with its own rights, so it works while there is no steward: a kubelet may
// cordon its own Node, and evict and delete the pods on it.
package termination

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

const (
	// progressFile outlives a stop, so that the node knows on its return that the cordon is its own.
	progressFile   = host.StateDir + "/leaving.json"
	progressFormat = 1

	// hookTime is how long leaving may take when Auto Scaling holds the instance, and sets no time.
	hookTime = 5 * time.Minute
	// Disruption budgets are ignored from forceMargin before the deadline. The drain is given up at
	// finishMargin before it, which leaves time to leave etcd.
	forceMargin  = 40 * time.Second
	finishMargin = 15 * time.Second
)

// Handler takes one node out of service, and puts it back.
type Handler struct {
	// Name is the name of the Node.
	Name    string
	Notices Notices
	Kube    *kube.Client
	Records host.Records
	// LeaveEtcd is nil on a worker.
	LeaveEtcd func(context.Context) error
	// CompleteHook completes the lifecycle hook, so that Auto Scaling stops holding the instance.
	CompleteHook func(context.Context) error
}

// progress is how far leaving has come.
type progress struct {
	Format   int       `json:"format"`
	Since    time.Time `json:"since"`
	Cordoned bool      `json:"cordoned,omitempty"` // by the agent, not by a person before it
	Drained  bool      `json:"drained,omitempty"`
	LeftEtcd bool      `json:"leftEtcd,omitempty"`
	Released bool      `json:"released,omitempty"`
}

// Check asks only IMDS, so it is cheap enough to run every few seconds on every node.
func (h *Handler) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	inCluster := state.InCluster(v)
	n, err := readNotice(ctx, h.Notices, inCluster)
	if err != nil {
		return engine.Finding{}, err
	}
	p := readProgress(v)
	if n.reason == "" {
		if !v.Exists(progressFile) {
			return engine.Finding{}, nil
		}
		return engine.Fix(engine.OnCluster(func(ctx context.Context) error { return h.comeBack(ctx, p) }), "return to service"), nil
	}

	finding := engine.Finding{Warning: "this node is leaving: " + n.reason, Apply: engine.OnCluster(func(ctx context.Context) error {
		err := h.leave(ctx, n, &p, inCluster)
		return errors.Join(err, p.save(h.Records))
	})}
	add := func(due bool, summary string) {
		if due {
			finding.Changes = append(finding.Changes, host.Change{Summary: summary})
		}
	}
	add(!p.Drained, "cordon and drain the node")
	add(!p.LeftEtcd && n.final && h.LeaveEtcd != nil, "leave etcd")
	add(!p.Released && n.hook, "complete the lifecycle hook")
	return finding, nil
}

func (h *Handler) comeBack(ctx context.Context, p progress) error {
	if p.Cordoned {
		if err := h.setCordon(ctx, false); err != nil {
			return err
		}
	}
	return h.Records.Write(host.File{Path: progressFile, Absent: true})
}

// leave goes through the stages, as far as it can now. A stage that still fails when its time is up is
// skipped: AWS stops or terminates the instance regardless, and the steward removes what a terminated
// one leaves behind.
func (h *Handler) leave(ctx context.Context, n notice, p *progress, inCluster bool) error {
	deadline := n.deadline
	if deadline.IsZero() {
		deadline = p.Since.Add(hookTime)
	}
	if !p.Drained && inCluster {
		if err := h.drain(ctx, p, deadline); err != nil && time.Until(deadline) > finishMargin {
			return err
		}
	}
	p.Drained = true
	if !p.LeftEtcd && n.final && h.LeaveEtcd != nil {
		// The drain is recorded first. It needs the local API server, which stops with the etcd member.
		if err := p.save(h.Records); err != nil {
			return err
		}
		if err := h.LeaveEtcd(ctx); err != nil && time.Until(deadline) > 0 {
			return err
		}
		p.LeftEtcd = true
	}
	if !p.Released && n.hook {
		if err := h.CompleteHook(ctx); err != nil {
			return err
		}
		p.Released = true
	}
	return nil
}

// readProgress starts afresh if the file is missing or unreadable: every stage can be repeated.
func readProgress(v host.View) progress {
	var p progress
	if data, err := v.ReadFile(progressFile); err != nil || json.Unmarshal(data, &p) != nil || p.Format != progressFormat {
		return progress{Format: progressFormat, Since: time.Now()}
	}
	return p
}

func (p progress) save(records host.Records) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return records.Write(host.File{Path: progressFile, Data: data})
}
