package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// This file has the stages in which the node changes, and changes back.

const (
	// A canary must stay healthy for this long, or for briefSoak if it has restarted nothing.
	soak      = 10 * time.Second
	briefSoak = 3 * time.Second
	// hardLimit is how long a trouble that waiting won't cure may last. A program that keeps crashing is
	// up now and then, so pauses of up to hardPause don't count as its end.
	hardLimit = 15 * time.Second
	hardPause = 8 * time.Second
	// mostStarts stops a revision that keeps crashing the agent or the machine.
	mostStarts = 5
	// shutdownLimit is how long a machine may take to go down for a reboot.
	shutdownLimit = 10 * time.Minute
)

func (t *Taker) apply(ctx context.Context) error {
	turn := t.record.Turn
	switch {
	case turn.Starts > mostStarts:
		return t.goBack(fmt.Sprintf("the agent started %d times during the turn", turn.Starts))
	case turn.Order.Reboot != 0 && turn.BootID == t.self.BootID:
		return t.reboot(ctx)
	}
	// Trouble that was there before is no fault of the revision's. But a node that restarts programs
	// proves the revision for the others, so it must work in itself.
	proves := turn.Origin == state.Ordered && len(turn.Permits) > 0
	troubles := t.judge(ctx, time.Time{}, func(trouble Trouble) bool { return !proves || trouble.Network })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	now := t.Now()
	if len(troubles) == 0 {
		if t.waiting = ""; t.clocks.healthySince.IsZero() {
			t.clocks.healthySince = now
		}
		if now.Sub(t.clocks.healthySince) < soakFor(turn) {
			return nil
		}
		return t.enter(revision.Done, succeed)
	}
	t.clocks.healthySince, t.waiting = time.Time{}, explain(troubles)
	if t.staysHard(troubles) {
		return t.goBack(t.waiting)
	}
	if now.Sub(t.clocks.began) > turn.Timeout {
		return t.goBack(fmt.Sprintf("not healthy after %v: %s", turn.Timeout, t.waiting))
	}
	return nil
}

func soakFor(turn state.Turn) time.Duration {
	switch {
	case !turn.Order.Canary:
		return 0
	case len(turn.Permits) == 0:
		return briefSoak
	}
	return soak
}

func succeed(r *state.Turns) {
	r.Held, r.Rebooted = r.Turn.Next, max(r.Rebooted, r.Turn.Order.Reboot)
	r.OldImages = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.OldImages, r.Turn.Replaces))))
	if order := r.Turn.Order; order.Kubernetes != "" || order.Kubelet != "" {
		r.Halfway, r.OwesDrain = !slices.Contains(r.Turn.Permits, revision.Kubelet), r.Turn.DefersDrain
	}
	if r.Turn.Order.Restarts == revision.All {
		r.Corrected, r.Reverted = r.Turn.Order.Rollout, false
	}
}

func (t *Taker) reboot(ctx context.Context) error {
	if t.Now().Sub(t.clocks.began) > shutdownLimit {
		return t.goBack("the machine did not reboot: " + t.waiting)
	}
	if t.clocks.rebooting {
		return nil
	}
	// The agent may have been stopped since the turn last asked.
	err := t.mayStop(ctx)
	if err == nil && !t.clocks.leftBalancer {
		// At a shutdown, the kubelet ends etcd as the API server begins its delay. So that must be over by then.
		t.Node.LeaveBalancer(ctx)
		t.clocks.leftBalancer = true
	}
	if err == nil {
		err = t.Node.Reboot(ctx)
	}
	if err != nil {
		t.waiting = err.Error()
	} else {
		t.waiting, t.clocks.rebooting = "it is shutting down", true
	}
	return nil
}

// judge returns the node's troubles, less the earlier ones that may be excused. Once the steps have made
// their changes, it restarts the programs that none of them has: a program may read a file of the user's.
func (t *Taker) judge(ctx context.Context, from time.Time, excusable func(Trouble) bool) []Trouble {
	turn := t.record.Turn
	troubles := slices.DeleteFunc(t.Node.Judge(ctx, turn.Since), func(trouble Trouble) bool {
		return !trouble.Disruptive && (trouble.Err != nil || !trouble.Due) && slices.Contains(turn.Before, trouble.Step) && excusable(trouble)
	})
	for i, trouble := range troubles {
		troubles[i].Err = cmp.Or(trouble.Err, errors.New("its changes are being made"))
	}
	if !turn.Restarted && len(turn.Restarts) > 0 && !slices.ContainsFunc(troubles, func(trouble Trouble) bool { return trouble.Due }) {
		err := t.Node.Restart(ctx, turn.Restarts, from, turn.Since)
		if err == nil {
			err = t.update(func(r *state.Turns) { r.Turn.Restarted = true })
		}
		return append(troubles, Trouble{Step: "restart", Err: cmp.Or(err, errors.New("programs are starting"))})
	}
	// The cluster's DNS pods may have no other node to run on.
	if !slices.ContainsFunc(troubles, func(trouble Trouble) bool { return !trouble.Network }) {
		if err := t.uncordon(ctx); err != nil {
			return append(troubles, Trouble{Step: "uncordon", Err: err})
		}
	}
	return troubles
}

// explain picks the trouble that the others most likely follow from.
func explain(troubles []Trouble) string {
	trouble := troubles[max(slices.IndexFunc(troubles, func(trouble Trouble) bool { return trouble.Hard }), 0)]
	return trouble.Step + ": " + trouble.Err.Error()
}

func (t *Taker) staysHard(troubles []Trouble) bool {
	now, c := t.Now(), &t.clocks
	if !slices.ContainsFunc(troubles, func(trouble Trouble) bool { return trouble.Hard }) {
		if now.Sub(c.hardLast) > hardPause {
			c.hardSince = time.Time{}
		}
		return false
	}
	if c.hardLast = now; c.hardSince.IsZero() {
		c.hardSince = now
	}
	return now.Sub(c.hardSince) >= hardLimit
}

func (t *Taker) goBack(why string) error {
	return t.enter(revision.GoingBack, because(why, ""), func(r *state.Turns) {
		r.Turn.Restarted, r.Reverted = false, r.Reverted || r.Turn.Order.Restarts == revision.All
	})
}

// putBack is retried without limit. Until it has succeeded, the node's files may be of two revisions.
func (t *Taker) putBack(ctx context.Context) error {
	if err := t.Node.PutBack(ctx); err != nil {
		return fmt.Errorf("can't put the node's files back: %w", err)
	}
	// Since stays, because the programs that PutBack has restarted need no second restart.
	return t.update(func(r *state.Turns) { r.Turn.Stage = revision.Recovering })
}

// recover keeps the turn until the node works again, so that no other node is disturbed until then.
func (t *Taker) recover(ctx context.Context) error {
	turn := t.record.Turn
	outcome := fmt.Sprintf("%s; the node went back to revision %s", turn.Why, revision.Name(t.record.Held.Spec))
	switch troubles := t.judge(ctx, turn.Applied, func(Trouble) bool { return true }); {
	case ctx.Err() != nil:
		return ctx.Err()
	case len(troubles) == 0:
		return t.enter(revision.Failed, because(outcome, ""))
	case t.Now().Sub(t.clocks.began) > turn.Timeout:
		return t.enter(revision.Failed, because(outcome+", and has yet to recover: "+explain(troubles), ""))
	}
	return nil
}
