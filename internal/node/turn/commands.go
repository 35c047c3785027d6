package turn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// This file has what commands do to the record of turns, from a process beside the daemon.

// TakeByHand has the node take a revision now, with every restart that it needs, for `agent apply`. It
// needs the daemon, which carries the turn out. say is told of each stage.
func TakeByHand(ctx context.Context, m *host.Machine, inForce state.Revision, name string, wake func(), say func(string)) error {
	if err := beginByHand(ctx, m, inForce, name, say); err != nil {
		return err
	}
	wake()
	for said := revision.Stage(""); ; sleep(ctx, 200*time.Millisecond) {
		r, err := state.ReadTurns(m)
		switch turn := r.Turn; {
		case err != nil:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case turn.Stage == revision.Failed && turn.Origin == state.ByHand:
			return fault.Fail("%s", turn.Why).Hint("%s", cmp.Or(turn.Hint, "correct the spec, and publish it again"))
		case turn.Origin != state.ByHand && revision.Name(r.Held.Spec) != name:
			return fault.Fail("the node has not taken revision %s", name).Hint("see why: agent logs")
		case turn.Origin != state.ByHand, !turn.Stage.Active(): // the steward may have been quick with an order
			return nil
		case turn.Stage != said:
			said = turn.Stage
			say(strings.TrimSuffix(string(said)+": "+turn.Why, ": "))
		}
	}
}

// beginByHand waits for another turn to end, and shares one that another apply has begun for this revision.
func beginByHand(ctx context.Context, m *host.Machine, inForce state.Revision, name string, say func(string)) error {
	errBusy := errors.New("waiting for the end of this node's present turn")
	for waited := false; ctx.Err() == nil; sleep(ctx, time.Second) {
		err := edit(ctx, m, func(r *state.Turns) error {
			switch turn := r.Turn; {
			case turn.Stage.Active() && (turn.Origin != state.ByHand || turn.Order.Revision != name):
				return errBusy
			case turn.Stage.Active():
				return nil
			case r.Held.Spec != nil && !bytes.Equal(r.Held.Spec, inForce.Spec): // a turn has ended since the caller looked
				inForce = r.Held
			}
			*r = Begin(*r, inForce, state.ByHand, revision.Order{Revision: name, Restarts: revision.All}, time.Now())
			return nil
		})
		if !errors.Is(err, errBusy) {
			return err
		}
		if !waited {
			say(err.Error())
		}
		waited = true
	}
	return context.Cause(ctx)
}

// Hold records that the node holds a revision. It is for `agent apply` without a daemon, where nothing
// would judge a turn.
func Hold(ctx context.Context, m *host.Machine, held state.Revision) error {
	return edit(ctx, m, func(r *state.Turns) error {
		if r.Turn.Stage.Active() {
			return fault.Fail("this node is in its turn at revision %s", r.Turn.Order.Revision).Hint("let the agent finish that: systemctl start nodeboot")
		}
		r.Held, r.Reverted = held, false
		return nil
	})
}

func edit(ctx context.Context, m *host.Machine, change func(*state.Turns) error) error {
	release, err := m.LockStep(ctx, StepName, func() {})
	if err != nil {
		return err
	}
	defer release()
	record, err := state.ReadTurns(m)
	if err == nil {
		err = change(&record)
	}
	if err != nil {
		return err
	}
	return record.Write(m.Records())
}

// Forget removes the files that turns have saved or fetched, for a node that has left its cluster.
func Forget(m *host.Machine) error { return (&Local{Machine: m}).Discard(true) }

// Abandon ends the node's turn, and drops the revision that it holds, so that it takes a new node's. It is
// for a restore, which holds the machine's lock.
func Abandon(m *host.Machine) error {
	record, err := state.ReadTurns(m)
	if err != nil || record.Format == 0 {
		return err
	}
	if record.Held = (state.Revision{}); record.Turn.Stage.Active() {
		record.Turn.Stage, record.Turn.Next = revision.Dropped, state.Revision{}
	}
	return record.Write(m.Records())
}
