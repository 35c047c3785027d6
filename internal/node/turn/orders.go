package turn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// This file is how a turn begins and ends, and what the node tells the steward.

// talk reads the node's order, acts on it, and posts the report.
func (t *Taker) talk(ctx context.Context) error {
	// The steward gives the next turn when it reads that this one is over, so the node must take pods by then.
	if !t.record.Turn.Stage.Active() {
		if err := t.uncordon(ctx); err != nil {
			return errors.Join(err, t.rescue(true))
		}
	}
	posted, err := t.Cluster.Read(ctx)
	if err != nil {
		return errors.Join(err, t.rescue(true))
	}
	if err := t.release(ctx); err != nil {
		return err
	}
	switch order, turn := posted.Order, t.record.Turn; {
	case order.ID > turn.Order.ID && !turn.Stage.Active():
		return t.accept(ctx, posted)
	case order.ID != turn.Order.ID || !order.Withdrawn || turn.Origin != state.Ordered || !turn.Stage.Active():
	case turn.Applied.IsZero():
		return t.enter(revision.Dropped)
	case turn.Stage == revision.Applying && len(turn.Permits) == 0 && turn.Order.Reboot == 0:
		// Going back restarts nothing, and the next revision needn't wait for a command that hangs.
		return t.goBack("the turn was withdrawn")
	}
	if err := t.rescue(false); err != nil {
		return err
	}
	if report := t.report(t.record); !reflect.DeepEqual(report, posted.Report) {
		return t.Cluster.Post(ctx, posted, report)
	}
	return nil
}

// accept answers an order. The answer is an update of the very Node that offered the order, so the node
// can't accept one that the steward has withdrawn. Only then does the turn begin.
func (t *Taker) accept(ctx context.Context, posted Posted) error {
	next := Begin(t.record, t.self.InForce, state.Ordered, posted.Order, t.Now())
	if posted.Order.Withdrawn {
		next.Turn.Stage = revision.Dropped
	}
	if err := t.Cluster.Post(ctx, posted, t.report(next)); err != nil {
		return err
	}
	return t.update(func(r *state.Turns) { *r = next })
}

// rescue takes the published revision without an order, if that may repair the node and no order can come.
// cutOff says that the node can't reach the API.
func (t *Taker) rescue(cutOff bool) error {
	ahead := t.self.Ahead
	due := ahead.Unattended && t.self.Broken || ahead.Completed && cutOff && len(t.self.Unsettled) > 0
	if !due || t.record.Turn.Stage.Active() || ahead.Revision == t.record.Rescue || ahead.Revision == revision.Name(t.self.InForce.Spec) {
		return nil
	}
	return t.update(func(r *state.Turns) {
		*r = Begin(*r, t.self.InForce, state.Rescue, revision.Order{Revision: ahead.Revision}, t.Now())
		r.Rescue = ahead.Revision
	})
}

// Begin returns the record with a new turn in it.
func Begin(r state.Turns, inForce state.Revision, origin state.Origin, order revision.Order, now time.Time) state.Turns {
	order.ID = max(order.ID, r.Turn.Order.ID)
	r.Held, r.Turn = inForce, state.Turn{Order: order, Origin: origin, Stage: revision.Fetching, Since: now}
	return r
}

func (t *Taker) report(r state.Turns) revision.Report {
	held, turn := t.self.InForce, r.Turn
	if r.Held.Spec != nil && !bytes.Equal(r.Held.Spec, held.Spec) {
		held = r.Held
	}
	report := revision.Report{
		Revision: revision.Name(held.Spec), Profile: held.Profile, Versions: t.self.Installed, Adopted: t.self.Adopted,
		Pending: t.self.Pending, Corrected: r.Corrected, Rebooted: r.Rebooted,
		Turn: revision.Turn{
			ID: turn.Order.ID, Rollout: turn.Order.Rollout, Revision: turn.Order.Revision, Stage: turn.Stage,
			Changed: !turn.Applied.IsZero(), Etcd: turn.Etcd, Why: cmp.Or(turn.Why, forAnnotation(t.waiting)), Hint: turn.Hint,
		},
	}
	for _, step := range t.self.Unsettled {
		report.Trouble = cmp.Or(report.Trouble, step)
		report.Worse = report.Worse || report.Turn.Changed && !slices.Contains(turn.Before, step)
	}
	return report
}

func (t *Taker) uncordon(ctx context.Context) error {
	if t.record.Excluded {
		if err := t.Cluster.Exclude(ctx, false); err != nil {
			return err
		}
		if err := t.update(func(r *state.Turns) { r.Excluded = false }); err != nil {
			return err
		}
	}
	if !t.record.Cordoned {
		return nil
	}
	if err := t.Cluster.Cordon(ctx, false); err != nil {
		return err
	}
	return t.update(func(r *state.Turns) { r.Cordoned = false })
}

func (t *Taker) release(ctx context.Context) error {
	if !t.record.Claimed || t.record.Turn.Stage.Active() {
		return nil
	}
	if err := t.Cluster.Release(ctx); err != nil {
		return err
	}
	return t.update(func(r *state.Turns) { r.Claimed = false })
}

// Tidy clears away the files and images that past turns have left. Images that are still in use stay.
func (t *Taker) Tidy(ctx context.Context) error {
	turn := t.record.Turn
	if turn.Stage.Active() || !t.record.Saved && len(t.record.OldImages) == 0 {
		return nil
	}
	if t.record.Saved {
		// A control plane's upgrade takes several turns, which share what was fetched for it.
		between := t.self.Installed.Kubelet != t.self.Installed.Kubernetes || turn.Order.Etcd != "" && turn.Order.Kubernetes == ""
		if err := t.Node.Discard(turn.Stage == revision.Done && !turn.Order.FetchOnly && !between); err != nil {
			return err
		}
	}
	images, err := t.Node.RemoveImages(ctx, t.record.OldImages)
	if t.record.Saved || len(images) < len(t.record.OldImages) {
		err = cmp.Or(t.update(func(r *state.Turns) { r.Saved, r.OldImages = false, images }), err)
	}
	return err
}
