package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// This file has the stages that prepare for new versions: the checks, the download, the backup, and
// etcd's patch release.

// etcdTrouble says what is wrong with etcd, leaving out the member of one Node.
func (p *planner) etcdTrouble(except string) string {
	for _, m := range p.facts.Etcd {
		if m.Trouble != "" && m.Node != except {
			return m.Trouble
		}
	}
	if p.facts.EtcdErr != nil {
		return p.facts.EtcdErr.Error()
	}
	return ""
}

// upgradesPlanes reports whether a control plane has yet to get the new version.
func (p *planner) upgradesPlanes() bool {
	return p.Upgrade != "" && slices.ContainsFunc(p.planes, func(n Node) bool { return n.Report.Kubernetes != p.Upgrade })
}

// checked makes the checks that need the running cluster. revision.CheckUpgrade has made the others.
func (p *planner) checked() bool {
	if p.Progress.Checked || !p.upgradesPlanes() {
		return true
	}
	for _, n := range p.planes {
		switch {
		case n.Report.Adopted:
			return p.halt(fault.Fail("the control plane %s was adopted, and the agent changes nothing there", n.Name).Hint("replace it, or upgrade the cluster by hand"))
		case !n.reports():
			return p.wait("the agent on %s has not reported; it may be too old for rollouts", n.Name)
		}
	}
	if trouble := p.etcdTrouble(""); trouble != "" {
		return p.wait("an upgrade needs every etcd member: %s", trouble)
	}
	if !p.accepted(removedAPIs) {
		used, err := p.facts.RemovedAPIs(p.Upgrade)
		if err != nil {
			return p.wait("can't ask which APIs are in use: %v", err)
		}
		if len(used) > 0 {
			p.halt(fault.Fail("clients have used APIs that Kubernetes %s no longer serves: %s", p.Upgrade, strings.Join(used, ", ")).
				Hint("an API server remembers that until it restarts; once those clients are updated: agent rollout resume"))
			p.Asks = removedAPIs
			return false
		}
	}
	p.Progress.Checked = true
	return true
}

// fetched has the nodes download and verify what they will need, before any of them restarts anything.
func (p *planner) fetched() bool {
	if !p.Progress.Open || p.Progress.Fetched {
		return true
	}
	left := where(p.facts.Nodes, func(n Node) bool {
		downloads := p.versionsFor(n, true) != revision.Versions{} || p.needsTurn(n) && p.effect(n).Downloads
		return downloads && !p.answered(n) && (n.ControlPlane || !n.silent() && n.Created.Before(p.Began))
	})
	if p.Progress.Fetched = len(left) == 0; p.Progress.Fetched {
		return true
	}
	p.giveFetchOrders(left)
	return p.wait("%s", p.waitingFor(left))
}

// changesEtcd reports whether some member has yet to get the version that the revision gives etcd.
func (p *planner) changesEtcd() bool {
	return p.Progress.Etcd != "" && slices.ContainsFunc(p.facts.Etcd, func(m Member) bool { return m.Version != p.Progress.Etcd })
}

func (p *planner) backedUp() bool {
	if p.Progress.BackedUp || !p.upgradesPlanes() && !p.changesEtcd() {
		return true
	}
	switch last := p.facts.Backup; {
	case p.Upgrade != "" && p.BackedUpFor == p.Upgrade && slices.ContainsFunc(p.planes, func(n Node) bool { return n.Report.Kubernetes == p.Upgrade }):
		p.Progress.BackedUp = true // a backup of the half-upgraded cluster might replace the one from before
	case last.Rollout != p.Number:
		p.wait("taking a backup")
	case last.Err != nil:
		p.wait("an upgrade needs a fresh backup: %v", last.Err)
	default:
		p.Progress.BackedUp, p.BackedUpFor = true, p.Upgrade
	}
	p.backUp = !p.Progress.BackedUp
	return p.Progress.BackedUp
}

// etcdPatched brings every member to the patch release from which etcd's next minor version can be reached.
// This stage has its own turns, in which a node stays on the revision that it has.
func (p *planner) etcdPatched() bool {
	if !p.changesEtcd() {
		return true
	}
	from := p.ControlPlanes.Etcd
	if err := revision.CheckEtcdStep(from, p.Progress.Etcd); err != nil {
		return p.halt(err)
	}
	floor := revision.EtcdFloor(from, p.Progress.Etcd)
	if floor == "" {
		return true
	}
	left := where(p.planes, func(n Node) bool { return revision.Older(n.Report.Etcd, floor) })
	if len(left) == 0 {
		return p.wait("%s", cmp.Or(p.etcdTrouble(""), "an etcd member is older than "+floor))
	}
	for _, n := range left {
		if held := p.facts.Library.Get(n.Report.Revision).Spec; held != nil && kubeadm.PinsEtcd(held.Kubernetes.ClusterConfiguration) {
			return p.halt(fault.Fail("every etcd member must run %s before %s, and the spec on %s pins %s", floor, p.Progress.Etcd, n.Name, n.Report.Etcd).
				Hint("first roll out a spec whose only change is clusterConfiguration.etcd.local.imageTag: %s-0", floor))
		}
	}
	return p.giveControlPlaneTurn(left, func(n Node) revision.Order {
		return revision.Order{Revision: n.Report.Revision, Versions: revision.Versions{Etcd: floor}}
	})
}
