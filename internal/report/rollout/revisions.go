package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const historyHint = "agent rollout history lists those that are kept"

// PublishedText returns the published spec. It doesn't read the account, which the caller may not be allowed to.
func (c *Cluster) PublishedText(ctx context.Context) ([]byte, error) {
	s, err := c.readPublished(ctx)
	if err = cmp.Or(err, s.Unreadable); err != nil {
		return nil, err
	}
	if name := nameIn(s.Published.Text); name != "" && name != c.Name {
		_, err = c.Read(ctx)
	}
	return s.Published.Text, err
}

// Resolve returns the one revision, published or in the history, whose name begins with prefix.
func (s State) Resolve(prefix string) (string, error) {
	names := []string{s.Revision()}
	for _, entry := range s.Account.History {
		names = append(names, entry.Name)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" || !strings.HasPrefix(name, prefix) })
	switch names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) {
	case 0:
		return "", fault.Fail("no revision begins with %q", prefix).Hint(historyHint)
	case 1:
		return names[0], nil
	}
	return "", fault.Fail("several revisions begin with %q: %s", prefix, oneLine(strings.Join(names, ", "))).Hint("give more of its name")
}

// Text returns the text of the published revision, or of one in the history.
func (s State) Text(ctx context.Context, name string) ([]byte, error) {
	if name != "" && name == s.Revision() {
		return s.Published.Text, nil
	}
	entry, kept := s.Account.Find(name)
	if !kept {
		return nil, fault.Fail("revision %s is not in the history", name).Hint(historyHint)
	}
	text, err := s.Records.ReadRevision(ctx, entry)
	if errors.Is(err, rendezvous.ErrNotKept) {
		err = fault.Fail("%w", err).Hint("take its text from your own version control")
	}
	return text, err
}

// Previous returns the revision that an undo goes back to: the last that has completed, or the completed
// one before that if it is the published one.
func (s State) Previous() (string, error) {
	last := s.Account.Workers.Revision
	if s.Revision() != last {
		return last, nil
	}
	// Otherwise an undo that is typed twice would go back by two.
	if s.Account.Seen != last {
		return "", fault.Fail("the last completed revision, %s, is published again, and the steward has yet to see that", last).
			Hint("see agent rollout status; to go further back, pass --to-revision")
	}
	history := s.Account.History
	if at := slices.IndexFunc(history, func(r rendezvous.Revision) bool { return r.Name == last }); at >= 0 {
		history = history[:at]
	}
	for _, entry := range slices.Backward(history) {
		if entry.Outcome == rendezvous.Done {
			return entry.Name, nil
		}
	}
	return "", fault.Fail("no revision before %s has completed", last).Hint(historyHint)
}

// RefuseDowngrade fails if next would take the control planes back by a minor version. As for the
// steward, only an edit of the version counts: after an upgrade by hand, every revision names an older one.
func (s State) RefuseDowngrade(next *spec.Cluster) error {
	running, wanted := s.Account.ControlPlanes.Kubernetes, next.Kubernetes.Version
	inForce, _ := s.Account.Find(s.Account.ControlPlanes.Revision)
	if wanted == inForce.Kubernetes || revision.MinorSteps(running, wanted) >= 0 {
		return nil
	}
	return fault.Fail("that revision has Kubernetes %s, and the control planes run %s: a cluster can't go back a minor version", wanted, running).
		Hint("to undo the rest, print it with agent spec --revision, set kubernetes.version to %s, and publish that", running)
}
