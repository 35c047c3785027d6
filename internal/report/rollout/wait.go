package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// EC2 is listed less often than SSM is read, and the less often the more there is to list: the whole
// account shares its rate limit.
const (
	listingPace    = 10 * time.Second
	listingPerNode = 10 * time.Millisecond
)

// Wait follows the rollout while it is going, or until ctx ends, and returns the last status. It calls say
// with a line for each thing that happens. It outlasts errors that may pass.
func (c *Cluster) Wait(ctx context.Context, say func(line string)) (Status, error) {
	n := narrator{say: say}
	var last Status
	var listAt time.Time
	for {
		status, err := c.progress(ctx)
		switch {
		case lasting(err):
			return Status{}, err
		case err == nil:
			last = status
			if status.Phase != rendezvous.Going || !time.Now().Before(listAt) {
				n.listing(c.nodes(ctx))
				listAt = time.Now().Add(max(listingPace, time.Duration(len(n.nodes))*listingPerNode))
			}
			if status.Phase == rendezvous.Going {
				n.progress(status.Rollout)
			}
		case ctx.Err() == nil:
			n.once(&n.trouble, oneLine("warning: "+err.Error()))
		}
		if (err != nil || last.Phase == rendezvous.Going) && sleep(ctx, pace) {
			continue
		}
		if last.Phase == "" {
			return last, err
		}
		last.setNodes(n.nodes, n.listingErr)
		return last, nil
	}
}

// narrator says what has changed from one look to the next.
type narrator struct {
	say func(string)

	heading, why, trouble string
	turns                 []rendezvous.TurnHolder
	nodes                 []fleet.Instance
	listingErr            error
}

// once says a line unless it equals *said, the last line of its kind, and then stores it there.
func (n *narrator) once(said *string, line string) {
	if line != *said && line != "" {
		n.say(line)
	}
	*said = line
}

func (n *narrator) progress(r fleet.Rollout) {
	n.trouble = ""
	// The ages would make every look differ.
	r.Began, r.Moved = time.Time{}, time.Time{}
	heading := r.Headline()
	if progress := r.Progress(); progress != "" {
		heading += ": " + progress
	}
	n.once(&n.heading, heading)
	for _, turn := range r.Turns {
		if !slices.Contains(n.turns, turn) {
			n.say(describeTurn(turn, n.nodes))
		}
	}
	n.turns = r.Turns
	why := oneLine(r.Why)
	if r.Hint != "" {
		why += "; " + oneLine(r.Hint)
	}
	n.once(&n.why, why)
}

// listing names each node that runs something else than it did. If a listing fails, the last one stands.
func (n *narrator) listing(nodes []fleet.Instance, err error) {
	if err != nil {
		if n.nodes == nil {
			n.listingErr = err
		}
		return
	}
	before := map[string]ec2.Software{}
	for _, node := range n.nodes {
		before[node.InstanceID] = node.Software
	}
	for _, node := range nodes {
		if n.nodes != nil && node.Software != before[node.InstanceID] && node.Software != (ec2.Software{}) {
			n.say(fmt.Sprintf("%s: runs %s", nameOf(node), fleet.DescribeSoftware(node.Software)))
		}
	}
	n.nodes, n.listingErr = nodes, nil
}
