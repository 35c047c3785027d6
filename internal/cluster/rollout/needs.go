package rollout

import (
	"cmp"
	"slices"

	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// This file works out what the rollout asks of one node.

// effect returns what the target does to a node, apart from its versions.
func (p *planner) effect(n Node) revision.Effect {
	if n.Report.Revision == p.Target || n.Report.Adopted || p.target == nil || p.target.Reconcile.Mode == spec.Report {
		return revision.Effect{}
	}
	return p.facts.Library.effectOn(n.Report.Profile, n.Report.Revision, p.Target)
}

// versionsFor returns the versions that a node has yet to install. A control plane's kubelet has a turn
// of its own, since no kubelet may be newer than any API server.
func (p *planner) versionsFor(n Node, withKubelet bool) (v revision.Versions) {
	if !n.reports() || n.Report.Adopted || p.target == nil || !upgradable(p.target) {
		return v
	}
	differs := func(has string) bool {
		if p.Upgrade != "" {
			return has != p.Upgrade
		}
		return revision.Older(has, p.Installed)
	}
	version := cmp.Or(p.Upgrade, p.Installed)
	if withKubelet && differs(n.Report.Kubelet) {
		v.Kubelet = version
	}
	if differs(n.Report.Kubernetes) {
		v.Kubernetes = version
		if n.ControlPlane && !kubeadm.PinsEtcd(p.target.Kubernetes.ClusterConfiguration) {
			v.Etcd = p.ControlPlanes.Etcd
		}
	}
	if !n.ControlPlane && v != (revision.Versions{}) {
		return revision.Versions{Kubernetes: version, Kubelet: version}
	}
	return v
}

// pending reports whether a node has differences from its spec that wait for a restart.
func (p *planner) pending(n Node) bool {
	return len(n.Report.Pending) > 0 && !n.Report.Adopted && !n.Report.Turn.Stage.Active()
}

// needsCorrection reports whether a person has accepted those restarts, and the node has yet to make them.
func (p *planner) needsCorrection(n Node) bool {
	return p.accepted(differences) && p.pending(n) && n.Report.Corrected != p.Number
}

func (p *planner) needsReboot(n Node) bool {
	r := p.Reboot
	return r != nil && n.Report.Rebooted != r.ID && n.Created.Before(p.Began) && (r.Profile == "" || r.Profile == n.Report.Profile)
}

// needsTurn leaves out a control plane's kubelet, which needsKubelet asks about.
func (p *planner) needsTurn(n Node) bool {
	return n.reports() && (n.Report.Revision != p.Target || p.versionsFor(n, !n.ControlPlane) != revision.Versions{} ||
		p.needsCorrection(n) || p.needsReboot(n))
}

// awaited reports whether the rollout can't go past the control planes without this one's turn.
func (p *planner) awaited(n Node) bool {
	if p.Upgrade != "" {
		return !n.reports() || p.needsTurn(n)
	}
	return p.needsTurn(n) && (!n.silent() || len(p.restarts(n)) > 0 && n.API == "")
}

func (p *planner) needsKubelet(n Node) bool {
	return n.ControlPlane && p.versionsFor(n, true).Kubelet != ""
}

// restarts names what a node's remaining turns would restart.
func (p *planner) restarts(n Node) []string {
	switch {
	case p.needsReboot(n), p.needsCorrection(n), p.versionsFor(n, true) != revision.Versions{}:
		return revision.Programs()
	case p.Number == 0:
		return nil
	}
	return p.effect(n).Restarts
}

// changes reports whether a node's turn does more than record the new revision.
func (p *planner) changes(n Node) bool { return p.effect(n).Changes || len(p.restarts(n)) > 0 }

// orderFor returns a node's turn at the target.
func (p *planner) orderFor(n Node, withKubelet bool) revision.Order {
	o := revision.Order{Revision: p.Target, Versions: p.versionsFor(n, withKubelet), Alone: len(p.facts.Nodes) == 1}
	switch {
	case p.needsCorrection(n):
		o.Restarts = revision.All
	case p.Number == 0: // the revision was published before the cluster had rollouts
		o.Restarts = revision.None
	}
	if p.needsReboot(n) {
		o.Reboot = p.Reboot.ID
	}
	return o
}

// answered reports whether a node has finished any order of this rollout.
func (p *planner) answered(n Node) bool {
	return n.Report.Turn.Rollout == p.Number && n.Report.Turn.Stage == revision.Done
}

// changed reports whether this rollout has changed a node.
func (p *planner) changed(n Node) bool { return p.answered(n) && n.Report.Turn.Changed }

// unwell reports whether a node has got worse since this rollout changed it.
func (p *planner) unwell(n Node) bool {
	return p.Progress.Open && p.changed(n) && (n.Report.Worse || !n.Ready && n.Report.Trouble == "")
}

// proven reports whether a node of a profile is healthy on all that the rollout asks of it.
func (p *planner) proven(profile string) bool {
	return slices.ContainsFunc(p.facts.Nodes, func(n Node) bool {
		return n.Report.Profile == profile && n.healthy() && !p.needsTurn(n) && (p.changed(n) || !p.Progress.Open)
	})
}
