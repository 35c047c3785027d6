package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// patience is how long a command waits for the steward, which looks every 5 seconds.
const patience = 30 * time.Second

// ErrNotTaken is Ask's error for a request that is stored, and still waits for a steward.
var ErrNotTaken = errors.New("the request is stored, but no steward has taken it yet")

// Ask stores a request, and waits for the steward's answer. It calls say with text for the person.
// profile limits a reboot.
func (c *Cluster) Ask(ctx context.Context, verb rendezvous.Verb, profile string, say func(text string)) error {
	s, err := c.Read(ctx)
	if err != nil {
		return err
	}
	if err := s.NoAccount(ctx); err != nil {
		return err
	}
	switch verb {
	case rendezvous.VerbResume:
		// Until the steward has seen the published revision, nobody knows what would be accepted.
		s, _ = c.await(ctx, s, func(s State) bool { return s.Unreadable != nil || s.Account.Seen == s.Revision() })
		if err = cmp.Or(ctx.Err(), s.Unreadable); err == nil {
			say(s.acceptance())
		}
	case rendezvous.VerbReboot:
		err = cmp.Or(s.Unreadable, s.refuseReboot(c.Args(), profile))
	}
	// A damaged request is replaced. One in a later format may have an ID that this one wouldn't exceed.
	if err == nil && !errors.Is(s.requestErr, rendezvous.ErrDamaged) {
		err = s.requestErr
	}
	if err != nil {
		return err
	}

	request := rendezvous.Request{
		ID: max(s.request.ID+1, s.Account.Handled+1, time.Now().UnixMilli()), Verb: verb, Revision: s.Revision(), Profile: profile,
	}
	if err := s.Records.PutRequest(ctx, request); err != nil {
		return err
	}
	if s.request.ID > s.Account.Handled && s.request.Verb != verb {
		say(paragraph("", "This replaces a request to "+oneLine(string(s.request.Verb))+", which the steward had yet to take."))
	}
	s, taken := c.await(ctx, s, func(s State) bool { return s.Account.Handled >= request.ID })
	switch {
	case !taken:
		return ErrNotTaken
	case s.Account.Handled > request.ID:
		return fault.Fail("a later request has replaced this one, perhaps before the steward saw it").Hint("see agent rollout status %s", c.Args())
	case s.Account.Refusal != "":
		return fault.Fail("the steward refused to %s: %s", verb, s.Account.Refusal).Hint("see agent rollout status %s", c.Args())
	}
	say(s.answer(c.Args(), verb))
	return nil
}

// await reads until done holds, and returns the last state that it could read.
func (c *Cluster) await(ctx context.Context, s State, done func(State) bool) (State, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done(s) {
		if !sleep(ctx, pace) {
			return s, false
		}
		if next, err := c.Read(ctx); err == nil && next.Accounted {
			s = next
		}
	}
	return s, true
}

// acceptance says what a resume agrees to.
func (s State) acceptance() string {
	switch r := fleet.RolloutOf(s.Account); {
	case s.Account.Seen != s.Revision():
		return paragraph("", "Accepting revision "+s.Revision()+", which the steward has yet to see.")
	case r.Phase == rendezvous.Halted:
		return paragraph("Trying again after: ", r.Why)
	case r.Phase == rendezvous.Paused:
		return paragraph("Accepting: ", r.Why)
	}
	return "Nothing waits to be accepted.\n"
}

// refuseReboot refuses what it can tell from the account. The steward, which knows more, checks again.
func (s State) refuseReboot(cluster, profile string) error {
	a, r := s.Account, s.rollout(cluster)
	onlyDifferences := r.Phase == rendezvous.Paused && a.Seen == a.Workers.Revision && a.Target == a.Workers.Revision && a.Upgrade == "" && a.Reboot == nil
	if r.Phase != rendezvous.Done && !onlyDifferences {
		return fault.Fail("nothing is rebooted while a rollout is %s", r.Phase).Hint("see agent rollout status %s", cluster)
	}
	if profile == "" {
		return nil
	}
	published, _, err := spec.Open("the published spec", s.Published.Text)
	if err != nil {
		return err
	}
	if _, known := published.Profiles[profile]; !known {
		return fault.Fail("the spec has no profile %q", profile).Hint("it has %s", strings.Join(published.ProfileNames(), ", "))
	}
	return nil
}

// answer says how things stand once the steward has carried out a request.
func (s State) answer(cluster string, verb rendezvous.Verb) string {
	r := fleet.RolloutOf(s.Account)
	if verb == rendezvous.VerbPause {
		text := "Rollouts are paused."
		if len(r.Turns) > 0 {
			text += " Nodes that have a turn finish it."
		}
		return paragraph("", text+" To go on: agent rollout resume "+cluster)
	}
	text := paragraph("", r.Headline()+".") + paragraph("  why: ", r.Why) + paragraph("  fix: ", r.Hint)
	if r.Phase == rendezvous.Going {
		text += fmt.Sprintf("To follow it: agent rollout status %s --wait\n", cluster)
	}
	return text
}
