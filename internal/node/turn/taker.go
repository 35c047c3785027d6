// Package turn is a node's side of a rollout. It takes the steward's orders, moves the node to a new
// revision, and puts the old files back if the node isn't healthy on it.
//
// [Taker] makes the decisions, and keeps all that it must remember in the node's record. The node's
// ordinary steps make the changes: a turn only switches their spec, and permits restarts.
package turn

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Taker takes one node's turns. It is not for concurrent use.
type Taker struct {
	Node    Node
	Cluster Cluster
	Now     func() time.Time

	record state.Turns
	self   Self
	clocks clocks
	// waiting is what the present stage waits for.
	waiting string
	stepped bool
}

// clocks time the present stage. They start again with the agent, so that a power cut uses up no time limit.
type clocks struct {
	began, healthySince, erringSince, hardSince, hardLast time.Time
	leftBalancer, rebooting                               bool
}

// Node is the machine whose turns are taken.
type Node interface {
	Load() (state.Turns, error)
	// Store writes the record, and returns once the node's steps follow it.
	Store(state.Turns) error
	Look(context.Context) (Self, error)
	Open(ctx context.Context, revision string) (Target, error)
	// Fetch downloads what a turn needs, and changes nothing else.
	Fetch(context.Context, state.Turn) (Fetched, error)
	// OthersHealthy returns nil if etcd's other members are healthy, or this one is down anyway. members
	// counts them all, and is 0 if this one is down.
	OthersHealthy(context.Context) (members int, err error)
	// Save keeps the files that a turn may change, and PutBack runs the node from those again.
	Save(context.Context, state.Turn) error
	PutBack(context.Context) error
	// Judge checks the node afresh. A failure counts as hard only if it has shown after since.
	Judge(ctx context.Context, since time.Time) []Trouble
	// Restart restarts those of some programs that last started between two times.
	Restart(ctx context.Context, programs []string, from, to time.Time) error
	// LeaveBalancer returns once the load balancer has had time to drop the node's API server, if it has one.
	LeaveBalancer(context.Context)
	Reboot(context.Context) error
	// Discard removes the saved files, and with fetched also the programs that were fetched ahead.
	Discard(fetched bool) error
	// RemoveImages returns the images that are still in use.
	RemoveImages(ctx context.Context, images []string) (left []string, err error)
}

// Cluster is the Kubernetes API, as far as a turn needs it.
type Cluster interface {
	Read(context.Context) (Posted, error)
	// Post replaces the node's report, unless the Node has changed since it was read.
	Post(context.Context, Posted, revision.Report) error
	// Claim takes the turn that control planes share. The error wraps ErrTaken if another has it.
	Claim(context.Context) error
	Release(context.Context) error
	Cordoned(context.Context) (bool, error)
	Cordon(ctx context.Context, on bool) error
	// Exclude takes the node out of load balancers, or undoes that. It leaves another's exclusion alone.
	Exclude(ctx context.Context, on bool) error
	Evict(ctx context.Context, since time.Time) error
}

// ErrTaken says that another control plane has the turn.
var ErrTaken = errors.New("only one control plane has the turn at a time")

// Posted is what the Node's annotations say.
type Posted struct {
	Order  revision.Order
	Report revision.Report
	// Version is the Node's resource version.
	Version string
}

// Self is the node as it is now.
type Self struct {
	InForce               state.Revision
	Installed             revision.Versions
	Adopted, ControlPlane bool
	BootID                string
	// Pending names the programs with changes that are held back.
	Pending []string
	// Unsettled names the steps that keep the node from being ready. Broken says that one of them has an
	// error which the rest of the cluster can't have caused.
	Unsettled []string
	Broken    bool
	Ahead     identity.Ahead
}

// Target is a revision, and what taking it does to this node.
type Target struct {
	state.Revision
	Effect     revision.Effect
	Rollout    spec.Rollout
	ReportOnly bool
	// Crowds says that the kubelet, if it restarts, will have too little room for the node's pods.
	Crowds bool
}

// Fetched is what a node knows of a revision once it has the programs.
type Fetched struct {
	Etcd string
	// Needs lists the images that the node will need, and Had those that it has needed so far.
	Needs, Had []string
}

// Trouble is a step that isn't done.
type Trouble struct {
	Step string
	Err  error
	// Due says that the step has a change to make, and Disruptive that it restarts something.
	Due, Disruptive bool
	// Hard says that waiting won't help.
	Hard bool
	// Network says that the step is about the pod network, which depends on other nodes and on add-ons.
	Network bool
}

// Step does the next piece of work, and posts the node's report. It returns whether to call it again at once.
func (t *Taker) Step(ctx context.Context) (again bool, err error) {
	if err := t.load(ctx); err != nil {
		return false, err
	}
	before := t.record.Turn.Stage
	if before.Active() {
		err = t.advance(ctx)
	}
	err = cmp.Or(err, t.talk(ctx))
	return t.record.Turn.Stage != before, err
}

func (t *Taker) load(ctx context.Context) (err error) {
	known := t.record.Turn.Since
	if t.record, err = t.Node.Load(); err != nil {
		return err
	}
	if t.self, err = t.Node.Look(ctx); err != nil {
		return err
	}
	if !t.stepped || !t.record.Turn.Since.Equal(known) { // `agent apply` may have begun a turn
		t.clocks, t.waiting = clocks{began: t.Now()}, ""
	}
	if !t.stepped && t.record.Turn.Stage == revision.Applying {
		t.record.Turn.Starts++
		err = t.Node.Store(t.record)
	}
	t.stepped = err == nil
	return err
}

func (t *Taker) advance(ctx context.Context) error {
	switch t.record.Turn.Stage {
	case revision.Fetching:
		return t.fetch(ctx)
	case revision.Draining:
		return t.drain(ctx)
	case revision.Applying:
		return t.apply(ctx)
	case revision.GoingBack:
		return t.putBack(ctx)
	default:
		return t.recover(ctx)
	}
}

// update stores a change to the record. The record in memory stays as it was unless that succeeds.
func (t *Taker) update(change func(*state.Turns)) error {
	next := t.record
	change(&next)
	if err := t.Node.Store(next); err != nil {
		return err
	}
	if next.Turn.Stage != t.record.Turn.Stage {
		t.clocks, t.waiting = clocks{began: t.Now()}, ""
	}
	t.record = next
	return nil
}

// enter moves the turn to a stage, together with any other changes to the record.
func (t *Taker) enter(stage revision.Stage, also ...func(*state.Turns)) error {
	return t.update(func(r *state.Turns) {
		for _, change := range also {
			change(r)
		}
		if r.Turn.Stage, r.Turn.Since = stage, t.Now(); !stage.Active() {
			r.Turn.Next, r.Turn.Replaces = state.Revision{}, nil
		}
	})
}

// because records why a turn fails.
func because(why, hint string) func(*state.Turns) {
	return func(r *state.Turns) { r.Turn.Why, r.Turn.Hint = forAnnotation(why), forAnnotation(hint) }
}

// forAnnotation makes a text fit for the Node's annotation, which many can read.
func forAnnotation(text string) string { return rendezvous.Shorten(redact.Secrets(text), 800) }
