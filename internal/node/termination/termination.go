// Package termination takes a node out of service when AWS gives notice, and puts it back if it returns.
//
// The node does all of it with its own rights, so it works while there is no steward: a kubelet may
// cordon its own Node, and evict and delete the pods on it.
package termination

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

const (
	// progressFile outlives a stop, so that the node knows on its return that the cordon is its own.
	progressFile   = host.StateDir + "/leaving.json"
	progressFormat = 1

	// turnLength is short, and the turn ends by itself, because a member's API server stops with it and
	// can't give the turn up.
	turnLength = 20 * time.Second
)

// Handler takes one node out of service, and puts it back. It is not for concurrent use.
type Handler struct {
	// Name is the name of the Node.
	Name    string
	Notices Notices
	Kube    *kube.Client
	Records host.Records
	// Limit is how long a drain may take while a lifecycle hook holds the instance.
	Limit time.Duration
	// LeaveEtcd is nil on a worker. canWait says that the instance stays for as long as it takes.
	LeaveEtcd func(ctx context.Context, canWait bool) error
	// ExtendHook sends the lifecycle hook a heartbeat. It returns the timeouts that it has read, also with an error.
	ExtendHook func(context.Context) (ec2.HookTimeouts, error)
	// CompleteHook completes the lifecycle hook, so that Auto Scaling stops holding the instance.
	CompleteHook func(context.Context) error

	// unsaved is the progress while it can't be saved. A full disk must not have each round start afresh.
	unsaved *progress
}

// progress is how far leaving has come.
type progress struct {
	Format   int       `json:"format"`
	Since    time.Time `json:"since"`
	Cordoned bool      `json:"cordoned,omitempty"` // by the agent, not by a person before it
	Drained  bool      `json:"drained,omitempty"`
	LeftEtcd bool      `json:"leftEtcd,omitempty"`
	Released bool      `json:"released,omitempty"`
	// Excluded is when the agent took the node out of load balancers.
	Excluded time.Time `json:"excluded,omitzero"`
	// WorthWaiting is when a stage last found something that more time may resolve, such as a budget.
	WorthWaiting time.Time `json:"worthWaiting,omitzero"`
	Hook         hookState `json:"hook,omitzero"`
}

// Check asks only IMDS, so it is cheap enough to run every few seconds on every node.
func (h *Handler) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	inCluster := state.InCluster(v)
	n, err := readNotice(ctx, h.Notices, inCluster)
	if err != nil {
		return engine.Finding{}, err
	}
	p := readProgress(v)
	if h.unsaved != nil {
		p = *h.unsaved
	}
	if n.reason == "" {
		if !v.Exists(progressFile) && h.unsaved == nil {
			return engine.Finding{}, nil
		}
		return engine.Fix(engine.OnCluster(func(ctx context.Context) error { return h.comeBack(ctx, p, inCluster) }), "return to service"), nil
	}

	finding := engine.Finding{Warning: "this node is leaving: " + n.reason, Apply: engine.OnCluster(func(ctx context.Context) error {
		err := h.leave(ctx, n, &p, inCluster)
		return errors.Join(err, h.save(p))
	})}
	if p.Hook.Refusal != "" && !p.Released {
		finding.Warning += "; its lifecycle hook can't be extended: " + p.Hook.Refusal
	}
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

func (h *Handler) comeBack(ctx context.Context, p progress, inCluster bool) error {
	if inCluster { // a power cut may have come between the label and its record
		if err := h.node().RejoinBalancers(ctx); err != nil {
			return err
		}
	}
	if p.Cordoned {
		if err := h.node().Cordon(ctx, false); err != nil {
			return err
		}
	}
	h.unsaved = nil
	return h.Records.Write(host.File{Path: progressFile, Absent: true})
}

// leave goes through the stages, as far as it can now. A stage that still fails when its time is up is
// skipped: AWS stops or terminates the instance regardless, and the steward removes what a terminated
// one leaves behind.
func (h *Handler) leave(ctx context.Context, n notice, p *progress, inCluster bool) error {
	if n.hook && !p.Released {
		h.keepHookAlive(ctx, &p.Hook)
	}
	if !p.Drained && inCluster {
		deadline := p.deadline(n, h.Limit)
		if err := h.drain(ctx, p, deadline); err != nil && p.timeLeft(deadline) > finishMargin {
			return err
		}
		p.WorthWaiting = time.Now() // a drain that stalled must not use up the time for leaving etcd
	}
	p.Drained = true
	if !p.LeftEtcd && n.final && h.LeaveEtcd != nil {
		// The drain is recorded first. It needs the local API server, which stops with the etcd member.
		_ = h.save(*p)
		deadline := p.deadline(n, h.Limit+etcdTime)
		if err := h.leaveEtcdInTurn(ctx, n, p, deadline, inCluster); err != nil && p.timeLeft(deadline) > 0 {
			return err
		}
		p.LeftEtcd = true
	}
	if !p.Released && n.hook {
		if until := p.Excluded.Add(balancerTime); time.Now().Before(until) {
			return fault.Wait("load balancers have until %s to stop using this node", clock(until))
		}
		if err := h.CompleteHook(ctx); err != nil {
			return err
		}
		p.Released = true
	}
	return nil
}

// leaveEtcdInTurn lets one control plane leave etcd at a time. Each checks that the others keep a quorum
// without it, and that is only true if none of them is leaving or restarting at the same moment. A turn
// that this node has for another purpose serves as well. When time is nearly up, or its API server stays
// down, it goes without a turn, and etcd's own check is the only guard.
func (h *Handler) leaveEtcdInTurn(ctx context.Context, n notice, p *progress, deadline time.Time, inCluster bool) error {
	turn := kube.Turn{Node: h.Name, Purpose: kube.ForLeaving}
	if inCluster && p.timeLeft(deadline) > finishMargin {
		turnCtx, cancel := context.WithTimeout(ctx, roundLimit)
		defer cancel()
		switch holder, err := h.Kube.TakeTurn(turnCtx, turn, turnLength); {
		case err != nil && p.stalledFor() < turnLength:
			return fmt.Errorf("ask for a turn to leave etcd: %w", err)
		case err == nil && holder.Node != h.Name:
			p.WorthWaiting = time.Now()
			return fault.Wait("%s; this node leaves etcd after that, or at %s", holder, clock(deadline.Add(-finishMargin)))
		}
	}
	err := h.LeaveEtcd(ctx, n.deadline.IsZero())
	if err == nil || errors.Is(err, etcd.ErrNoQuorum) {
		return err
	}
	p.WorthWaiting = time.Now()
	ctx, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	_ = h.Kube.EndTurn(ctx, turn) // otherwise it runs out
	return fmt.Errorf("%w, until %s at the latest", err, clock(deadline))
}

// readProgress starts afresh if the file is missing or unreadable: every stage can be repeated.
func readProgress(v host.View) progress {
	var p progress
	if data, err := v.ReadFile(progressFile); err != nil || json.Unmarshal(data, &p) != nil || p.Format != progressFormat {
		return progress{Format: progressFormat, Since: time.Now()}
	}
	return p
}

// save is called after each round, and its error is reported then. No stage waits for it to succeed.
func (h *Handler) save(p progress) error {
	data, err := json.Marshal(p)
	if err == nil {
		err = h.Records.Write(host.File{Path: progressFile, Data: data})
	}
	if h.unsaved = nil; err != nil {
		h.unsaved = &p
	}
	return err
}
