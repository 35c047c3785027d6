package lab

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// Group is an Auto Scaling group, which launches and terminates nodes.
type Group struct {
	Name string
	lab  *Lab
}

// Member is a node's place in its group.
type Member struct {
	Group string `json:"group"`
	// Version is that of the group's launch template: 1, and one more with each Refresh.
	Version int `json:"version"`
	// Phase is Auto Scaling's LifecycleState, such as Pending:Wait, InService or Terminated.
	Phase string `json:"phase"`
}

// GroupState is a group at one moment. Its lists are in order of their start.
type GroupState struct {
	Name       string
	Desired    int
	Activities []struct{ Instance, Description, Cause, Status, Message string }
	Refreshes  []struct{ Status, Reason string }
}

// CreateGroup makes a group of a profile, and does not wait for its nodes. Flags: --min, --max, --desired,
// --tag K=V, --launch-timeout, --termination-timeout, and those of Launch that choose the image.
func (l *Lab) CreateGroup(t testing.TB, name, profile string, flags ...string) *Group {
	t.Helper()
	l.Run(t, append([]string{"group", "create", name, profile}, flags...)...)
	return &Group{name, l}
}

// Refresh gives the group a new image and starts replacing its nodes. It takes the flags of Launch that
// choose the image.
func (g *Group) Refresh(t testing.TB, flags ...string) {
	t.Helper()
	g.lab.Run(t, append([]string{"group", "refresh", g.Name}, flags...)...)
}

// State returns the group as it is now.
func (g *Group) State(t testing.TB) GroupState {
	t.Helper()
	groups := decode[[]GroupState](t, g.lab.Run(t, "group", "ls", "--json"))
	return groups[slices.IndexFunc(groups, func(s GroupState) bool { return s.Name == g.Name })]
}

// Nodes lists the nodes that the group has launched, terminated ones too, or only those in the given phases.
func (g *Group) Nodes(t testing.TB, phases ...string) []*Node {
	t.Helper()
	return slices.DeleteFunc(g.lab.Nodes(t), func(n *Node) bool {
		return n.Member.Group != g.Name || len(phases) > 0 && !slices.Contains(phases, n.Member.Phase)
	})
}

// WaitInService waits until the group has exactly count nodes, all in service, and returns them.
func (g *Group) WaitInService(t testing.TB, count int) (serving []*Node) {
	t.Helper()
	Within(t, 3*Patience, fmt.Sprintf("%d nodes of %s to be in service", count, g.Name), func() error {
		serving = slices.DeleteFunc(g.Nodes(t), func(n *Node) bool { return n.Member.Phase == "Terminated" })
		if len(serving) != count || slices.ContainsFunc(serving, func(n *Node) bool { return n.Member.Phase != "InService" }) {
			return errors.New(g.lab.Run(t, "group", "ls"))
		}
		return nil
	})
	return serving
}
