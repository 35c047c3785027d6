package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// stewardOverdue is how long a new spec or a request may go unnoticed. The steward looks every 5 seconds.
const stewardOverdue = time.Minute

// Status is how far the published revision has come. It is what --json prints.
type Status struct {
	FormatVersion int    `json:"formatVersion"`
	Cluster       string `json:"cluster"`
	fleet.Rollout
	// Refusal says why the steward refused the last request about this revision.
	Refusal string `json:"refusal,omitempty"`
	// Warnings name what could not be read, and a reboot that was cut short.
	Warnings []string `json:"warnings,omitempty"`
	// Nodes are by their status tags, which lag a little behind the rest.
	Nodes []fleet.Instance `json:"nodes"`
}

// Status returns the rollout's present status, with the cluster's nodes.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	status, err := c.progress(ctx)
	if err == nil {
		status.setNodes(c.nodes(ctx))
	}
	return status, err
}

// progress is a status without its nodes.
func (c *Cluster) progress(ctx context.Context) (Status, error) {
	s, err := c.Read(ctx)
	if err = cmp.Or(err, s.Unreadable); err != nil {
		return Status{}, err
	}
	status := Status{FormatVersion: 1, Cluster: c.Name, Rollout: s.rollout(c.Args()), Nodes: []fleet.Instance{}}
	if err := s.NoAccount(ctx); err != nil {
		status.Why, status.Hint = err.Error(), fault.Remedy(err)
	}
	if s.requestErr != nil {
		status.Warnings = []string{oneLine("a request may be waiting for the steward: " + s.requestErr.Error())}
	}
	if left := s.Account.Unrebooted; left.Nodes > 0 {
		again := "agent rollout reboot " + c.Args()
		if left.Profile != "" {
			again += " --profile " + left.Profile
		}
		status.Warnings = append(status.Warnings, oneLine(fmt.Sprintf("this revision ended a reboot, with %d of the nodes left; to begin it again: %s", left.Nodes, again)))
	}
	if s.Account.Refusal != "" && s.request.ID == s.Account.Handled && s.request.Revision == s.Revision() {
		status.Refusal = oneLine(fmt.Sprintf("the last request, to %s, was refused: %s", s.request.Verb, s.Account.Refusal))
	}
	return status, nil
}

// rollout is the account, unless that is about something older than what a person last did. So a command
// that follows a publish or a request never reports the result of the rollout before.
func (s State) rollout(cluster string) fleet.Rollout {
	r := fleet.RolloutOf(s.Account)
	var since time.Time
	switch {
	case s.Account.Seen != s.Revision():
		r = fleet.Rollout{Revision: s.Revision(), Why: "the steward has yet to see it", Turns: r.Turns}
		since = s.Published.Published
	case s.request.ID > s.Account.Handled:
		r.Why = "the steward has yet to take the request to " + oneLine(string(s.request.Verb))
		since = time.UnixMilli(s.request.ID)
	default:
		return r
	}
	r.Phase, r.Hint = rendezvous.Going, ""
	if time.Since(since) > stewardOverdue {
		r.Why, r.Hint = r.Why+"; after over a minute, there seems to be no steward", "see agent fleet "+cluster
	}
	return r
}

func (c *Cluster) nodes(ctx context.Context) ([]fleet.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return fleet.Instances(ctx, c.EC2, c.Name)
}

// setNodes takes the result of listing the nodes. An error is only a warning, since the account alone says
// how the rollout stands.
func (s *Status) setNodes(nodes []fleet.Instance, err error) {
	if err != nil {
		s.Warnings = append(s.Warnings, oneLine("the nodes can't be listed: "+err.Error()))
	} else if len(nodes) > 0 {
		s.Nodes = nodes
	}
}

// Screen is the status for people, in 80 columns. With all, it lists every node of a large cluster too.
func (s Status) Screen(all bool) string {
	var out strings.Builder
	out.WriteString(paragraph("", s.Headline()) + paragraph("  ", s.Progress()))
	for _, turn := range s.Turns {
		out.WriteString(paragraph("  turn: ", describeTurn(turn, s.Nodes)))
	}
	out.WriteString(paragraph("  why:  ", s.Why) + paragraph("  fix:  ", s.Hint) + paragraph("  note: ", s.Refusal))
	for _, warning := range s.Warnings {
		out.WriteString(paragraph("warning: ", warning))
	}
	return out.String() + fleet.SoftwareScreen(s.Nodes, all)
}

func describeTurn(turn rendezvous.TurnHolder, nodes []fleet.Instance) string {
	holder := fleet.Instance{InstanceID: turn.Instance}
	if at := slices.IndexFunc(nodes, func(n fleet.Instance) bool { return n.InstanceID == turn.Instance }); at >= 0 {
		holder = nodes[at]
	}
	return nameOf(holder) + ": " + cmp.Or(turn.Stage, "has yet to accept its turn")
}

func nameOf(n fleet.Instance) string {
	if n.Name == "" {
		return n.InstanceID
	}
	return n.InstanceID + " (" + oneLine(n.Name) + ")"
}
