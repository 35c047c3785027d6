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

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// progressFile outlives a stop, so that the node knows on its return that the cordon is its own.
	progressFile   = host.StateDir + "/leaving.json"
	progressFormat = 1

	// hookTime is how long leaving may take when Auto Scaling holds the instance, and sets no time.
	hookTime = 5 * time.Minute
	// Before the deadline, budgets stop counting at forceMargin, and pods are given up on at
	// finishMargin, which leaves time to get out of etcd.
	forceMargin  = 40 * time.Second
	finishMargin = 15 * time.Second
)

// Notices is the part of IMDS that tells of an instance's end.
type Notices interface {
	SpotNotice(context.Context) (*imds.SpotNotice, error)
	LifecycleState(context.Context) (imds.LifecycleState, error)
}

// Node is one node's way out and back.
type Node struct {
	Name    string
	Notices Notices
	Kube    *kube.Client
	// LeaveEtcd is nil on a worker.
	LeaveEtcd func(context.Context, *host.Machine) error
	// CompleteHook lets Auto Scaling go on.
	CompleteHook func(context.Context) error

	notice notice // as Check last saw it
}

// notice is zero if the instance is staying.
type notice struct {
	reason   string
	deadline time.Time // zero unless Spot has set one
	final    bool      // the instance will never run again
	hook     bool
}

type progress struct {
	Format   int       `json:"format"`
	Since    time.Time `json:"since"`
	Cordoned bool      `json:"cordoned,omitempty"` // by the agent, not by a person before it
	Drained  bool      `json:"drained,omitempty"`
	LeftEtcd bool      `json:"leftEtcd,omitempty"`
	Released bool      `json:"released,omitempty"`
}

// Check asks only IMDS, so it is cheap enough to run every few seconds on every node.
func (n *Node) Check(ctx context.Context, v host.View) (host.Plan, error) {
	var plan host.Plan
	var err error
	if n.notice, err = n.readNotice(ctx, joined(v)); err != nil {
		return plan, err
	}
	p := readProgress(v)
	add := func(due bool, summary string) {
		if due {
			plan.Changes = append(plan.Changes, host.Change{Summary: summary})
		}
	}
	if n.notice.reason == "" {
		add(v.Exists(progressFile), "return to service")
		return plan, nil
	}
	plan.Warning = "this node is leaving: " + n.notice.reason
	add(!p.Drained, "cordon and drain the node")
	add(!p.LeftEtcd && n.notice.final && n.LeaveEtcd != nil, "leave etcd")
	add(!p.Released && n.notice.hook, "complete the lifecycle hook")
	return plan, nil
}

// Apply goes as far as it can, and says what it is waiting for.
func (n *Node) Apply(ctx context.Context, m *host.Machine) error {
	p := readProgress(m)
	if n.notice.reason == "" {
		if p.Cordoned {
			if err := n.setCordon(ctx, false); err != nil {
				return err
			}
		}
		return m.Remove(progressFile)
	}
	deadline := n.notice.deadline
	if deadline.IsZero() {
		deadline = p.Since.Add(hookTime)
	}
	err := n.leave(ctx, m, &p, deadline)
	return errors.Join(err, p.save(m))
}

// leave goes through the stages. One that is still failing when its time is up is skipped, since
// the instance goes regardless, and the steward clears up after it.
func (n *Node) leave(ctx context.Context, m *host.Machine, p *progress, deadline time.Time) error {
	if !p.Drained && joined(m) {
		if err := n.drain(ctx, m, p, deadline); err != nil && time.Until(deadline) > finishMargin {
			return err
		}
	}
	p.Drained = true
	if !p.LeftEtcd && n.notice.final && n.LeaveEtcd != nil {
		// Noted first: the local API server, which draining needs, goes with the member.
		if err := p.save(m); err != nil {
			return err
		}
		if err := n.LeaveEtcd(ctx, m); err != nil && time.Until(deadline) > 0 {
			return err
		}
		p.LeftEtcd = true
	}
	if !p.Released && n.notice.hook {
		if err := n.CompleteHook(ctx); err != nil {
			return err
		}
		p.Released = true
	}
	return nil
}

func (n *Node) readNotice(ctx context.Context, joined bool) (notice, error) {
	var found notice
	spot, err := n.Notices.SpotNotice(ctx)
	if err != nil {
		return found, err
	}
	state, err := n.Notices.LifecycleState(ctx)
	if err != nil && spot == nil {
		return found, err
	}
	switch {
	case state == imds.Terminated:
		found = notice{reason: "Auto Scaling is terminating it", final: true, hook: true}
	case state.Warmed() && joined: // one that hasn't joined is on its way into the pool, not back to it
		found = notice{reason: "Auto Scaling is returning it to the warm pool", final: state == "Warmed:Terminated", hook: true}
	}
	if spot != nil {
		found.reason = fmt.Sprintf("Spot will %s it at %s", spot.Action, spot.Time.UTC().Format("15:04:05 MST"))
		found.deadline, found.final = spot.Time, found.final || spot.Action == "terminate"
	}
	return found, nil
}

func joined(v host.View) bool { return v.Exists(kubeadm.KubeletConf) }

// readProgress starts afresh if the file is missing or unreadable: every stage can be repeated.
func readProgress(v host.View) progress {
	var p progress
	if data, err := v.ReadFile(progressFile); err != nil || json.Unmarshal(data, &p) != nil || p.Format != progressFormat {
		return progress{Format: progressFormat, Since: time.Now()}
	}
	return p
}

func (p progress) save(m *host.Machine) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: progressFile, Data: data})
}
