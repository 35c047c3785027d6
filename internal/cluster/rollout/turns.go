package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// This file gives and ends the nodes' turns.

const (
	// acceptWithin is how long an order stays on offer. Once it is accepted, a turn doesn't expire.
	acceptWithin = 30 * time.Second
	// wave limits the orders that are out at once, where they restart nothing.
	wave = 50
	// mostAtOnce limits rollout.maxUnavailable, since every order that is out lies in one ConfigMap.
	mostAtOnce = 500
)

// endTurns takes back the turns that are over, and halts the rollout if one has failed.
func (p *planner) endTurns() {
	if len(p.Orders) == 0 {
		return
	}
	open := map[string]Given{}
	for _, n := range p.facts.Nodes { // a terminated instance's Node is deleted, which ends its turn
		given, has := p.Orders[n.Name]
		switch turn := n.Report.Turn; {
		case !has, n.Created.After(given.At):
		case turn.ID >= given.ID && !turn.Stage.Active():
			p.endTurn(n, given.Order)
		case turn.ID < given.ID && n.Order.ID == given.ID && n.Order.Withdrawn:
			// A node accepts only by an update of the very Node that offered the order, so it no longer can.
		case given.FetchOnly && turn.ID >= given.ID && !n.Ready && n.Report.Trouble == "" && p.facts.Now.Sub(given.At) > acceptWithin:
			// It has stopped in the middle of a download, which needs no turn.
		default:
			overtaken := given.Rollout != p.Number || p.Seen != p.Target || p.Phase == rendezvous.Halted
			given.Withdrawn = given.Withdrawn || overtaken || turn.ID < given.ID && p.facts.Now.Sub(given.At) > acceptWithin
			open[n.Name] = given
		}
	}
	p.Orders = open
}

func (p *planner) endTurn(n Node, o revision.Order) {
	p.Moved = p.facts.Now
	switch turn := n.Report.Turn; {
	case o.Rollout != p.Number || p.Phase == rendezvous.Halted:
	case turn.Stage == revision.Failed:
		p.conclude(rendezvous.Halted)
		hint := afterHalt
		if turn.Hint != "" {
			hint = turn.Hint + "; then publish a corrected spec, or run: agent rollout resume"
		}
		p.halt(fault.Fail("%s: %s", n.Name, turn.Why).Hint("%s", hint))
	case turn.Stage == revision.Done && o.FetchOnly && n.ControlPlane:
		p.Progress.Etcd = turn.Etcd
	}
}

func (p *planner) give(n Node, o revision.Order) {
	// IDs must rise. The clock ensures that if the state has been lost, and the node's last ID if the clock is wrong.
	p.LastOrder = max(p.LastOrder+1, p.facts.Now.UnixMilli())
	o.ID, o.Rollout = max(p.LastOrder, n.Report.Turn.ID+1, n.Order.ID+1), p.Number
	if p.Orders == nil {
		p.Orders = map[string]Given{}
	}
	p.Orders[n.Name] = Given{o, p.facts.Now, !o.FetchOnly && p.changes(n)}
}

// free reports whether a node can be given an order. It may be in a turn that `agent apply` has begun.
func (p *planner) free(n Node) bool {
	_, has := p.Orders[n.Name]
	return !has && !n.Report.Turn.Stage.Active() && !n.silent()
}

// inTurn reports whether a node may be changing itself.
func (p *planner) inTurn(n Node) bool {
	if given, has := p.Orders[n.Name]; has {
		return !given.FetchOnly
	}
	return n.Report.Turn.Stage.Active() && n.Report.Turn.Stage != revision.Fetching
}

func (p *planner) giveFetchOrders(nodes []Node) {
	for _, n := range nodes {
		if p.free(n) && len(p.Orders) < wave {
			p.give(n, revision.Order{Revision: p.Target, Versions: p.versionsFor(n, true), FetchOnly: true})
		}
	}
}

// waitingFor says what the first of some nodes is doing.
func (p *planner) waitingFor(nodes []Node) string {
	n := nodes[0]
	if at := slices.IndexFunc(nodes, func(n Node) bool { return !p.free(n) }); at >= 0 {
		n = nodes[at]
	}
	switch turn := n.Report.Turn; {
	case n.silent():
		return "the agent on " + n.Name + " does not answer"
	case !turn.Stage.Active():
		return n.Name + " has been given its turn"
	case turn.Why != "":
		return fmt.Sprintf("%s is %s: %s", n.Name, turn.Stage, turn.Why)
	default:
		return fmt.Sprintf("%s is %s", n.Name, turn.Stage)
	}
}

// describeUnwell says what is wrong with the first of some nodes that have got worse since their turns.
func describeUnwell(nodes []Node) string {
	return fmt.Sprintf("%s has not stayed healthy since its turn: %s", some(nodes), cmp.Or(nodes[0].Report.Trouble, "its Node is not Ready"))
}

func (p *planner) controlPlanesUpdated() bool {
	if left := where(p.planes, p.awaited); len(left) > 0 {
		return p.giveControlPlaneTurn(left, func(n Node) revision.Order { return p.orderFor(n, false) })
	}
	if busy := where(p.planes, func(n Node) bool { return p.inTurn(n) && p.Orders[n.Name].Kubelet == "" }); len(busy) > 0 {
		return p.wait("%s", p.waitingFor(busy))
	}
	// A control plane that is joining may have the old version, and no kubelet may be newer than its API server.
	if member := p.memberWithoutNode(); member != "" && p.Upgrade != "" {
		return p.wait("etcd has a member without a Node: %s", member)
	}
	if p.Upgrade != "" && p.facts.EtcdErr != nil {
		return p.wait("%v", p.facts.EtcdErr)
	}
	if p.Progress.Open && (p.ControlPlanes.Revision != p.Target || p.Upgrade != "" && p.ControlPlanes.Kubernetes != p.Upgrade) {
		return p.wait("no control plane has reported revision %s", p.Target)
	}
	return true
}

func (p *planner) kubeletsUpdated() bool {
	if left := where(p.planes, func(n Node) bool { return p.needsKubelet(n) && (p.Progress.Open || !n.silent()) || p.inTurn(n) }); len(left) > 0 {
		return p.giveControlPlaneTurn(left, func(n Node) revision.Order { return p.orderFor(n, true) })
	}
	return true
}

// giveControlPlaneTurn gives the turn to one of some control planes, if all the others can do without it.
func (p *planner) giveControlPlaneTurn(left []Node, order func(Node) revision.Order) bool {
	// A worker may still be in its turn at an earlier revision, and needs the API to be judged.
	if busy := where(p.facts.Nodes, func(n Node) bool { return n.ControlPlane && p.inTurn(n) || p.Orders[n.Name].Changes }); len(busy) > 0 {
		return p.wait("%s", p.waitingFor(busy))
	}
	// One that is down or unhealthy goes first: it has least to lose, and the revision may fix it. The
	// steward goes last, so that its work is interrupted only once.
	rank := func(n Node) int {
		return slices.Index([]bool{n.API == "", !n.healthy(), n.Name != p.facts.Steward, true}, true)
	}
	left = slices.SortedStableFunc(slices.Values(left), func(a, b Node) int { return rank(a) - rank(b) })
	obstacle := ""
	for _, n := range left {
		if !n.reports() {
			obstacle = cmp.Or(obstacle, "the agent on "+n.Name+" has not reported")
			continue
		}
		why := p.obstacleTo(n)
		if why == "" && p.free(n) {
			o := order(n)
			// A turn for etcd's floor or for an issuer doesn't prove the target, nor one for the static pods its kubelet.
			proves := func(other Node) bool {
				return p.changed(other) && other.Report.Revision == o.Revision && (o.Kubelet == "" || other.Report.Kubelet == o.Kubelet)
			}
			o.Canary, o.Outage = !slices.ContainsFunc(p.planes, proves), p.accepted(twoMembers)
			if p.stopsEtcd(n) && len(p.facts.Etcd) == 2 && !o.Outage {
				return p.pause(twoMembers, "etcd has two members, so it would lose its quorum while one restarts; the rollout goes on by itself when a third has joined")
			}
			p.give(n, o)
			return p.wait("%s", p.waitingFor([]Node{n}))
		}
		obstacle = cmp.Or(obstacle, why)
	}
	return p.wait("%s", cmp.Or(obstacle, p.waitingFor(left)))
}

// stopsEtcd reports whether a control plane's turn in the present stage may restart its member.
func (p *planner) stopsEtcd(n Node) bool {
	if p.Stage == kubeletsStage { // the static pods restart with a kubelet of another minor version
		return revision.MinorSteps(n.Report.Kubelet, n.Report.Kubernetes) != 0
	}
	return p.Stage == etcdStage || p.Stage != issuerStage && slices.Contains(p.restarts(n), string(kubeadm.Etcd))
}

// obstacleTo says why a control plane may not have the turn now, or returns "".
func (p *planner) obstacleTo(n Node) string {
	restarts := len(p.restarts(n)) > 0 || p.Stage == etcdStage || p.Stage == issuerStage
	if !restarts && !p.changes(n) {
		return ""
	}
	if trouble := p.etcdTrouble(n.Name); restarts && trouble != "" {
		return "a control plane restarts only while the rest of etcd is healthy: " + trouble
	}
	for _, other := range p.planes {
		switch {
		case other.Name == n.Name:
		case p.unwell(other):
			return describeUnwell([]Node{other})
		case restarts && other.API == "" && n.API != "":
			return "a control plane restarts only while the others serve, and the API server on " + other.Name + " is not ready"
		}
	}
	return ""
}

// workersUpdated leaves out the workers that have joined since the rollout began.
func (p *planner) workersUpdated() bool {
	if !p.Progress.Open {
		return true
	}
	workers := where(p.workers, func(n Node) bool { return n.Created.Before(p.Began) })
	if slices.ContainsFunc(workers, func(n Node) bool { return p.needsTurn(n) && !n.silent() }) && !p.stayedWell(p.planes) {
		return false
	}
	return p.giveWorkersTurns(workers)
}

// giveWorkersTurns gives as many of some workers their turn as may have it, and reports whether none needs one.
func (p *planner) giveWorkersTurns(workers []Node) bool {
	left := where(workers, func(n Node) bool { return p.needsTurn(n) && !n.silent() })
	busy, unwell := where(p.workers, p.inTurn), where(p.workers, p.unwell)
	if len(left) == 0 {
		ordered := where(busy, func(n Node) bool { _, has := p.Orders[n.Name]; return has })
		return len(ordered) == 0 || p.wait("%s", p.waitingFor(ordered))
	}
	// A Node that isn't Ready may be a stopped instance. An order to fetch finds that out, and takes no turn.
	unsure := func(n Node) bool { return !n.Ready && !p.answered(n) }
	p.giveFetchOrders(where(left, unsure))
	left = append(where(left, func(n Node) bool { return !n.healthy() }), where(left, Node.healthy)...)

	limit, proven := min(p.target.Rollout.AtOnce(len(p.workers)), mostAtOnce), map[string]bool{}
	changing := len(where(busy, func(n Node) bool { given, has := p.Orders[n.Name]; return given.Changes || !has }))
	for _, n := range left {
		profile := n.Report.Profile
		if _, known := proven[profile]; !known {
			proven[profile] = p.proven(profile)
		}
		o := p.orderFor(n, true)
		switch {
		case !p.free(n), unsure(n), len(p.Orders) >= max(wave, limit):
			continue
		case !p.changes(n):
			p.give(n, o)
			continue
		case len(unwell) >= limit, !proven[profile] && changing > 0, len(p.restarts(n)) > 0 && changing+len(unwell) >= limit:
			continue
		}
		o.Canary = !proven[profile]
		p.give(n, o)
		changing++
	}
	if len(unwell) >= limit && changing == 0 {
		return p.wait("%s", describeUnwell(unwell))
	}
	return p.wait("%s", p.waitingFor(append(busy, left...)))
}
