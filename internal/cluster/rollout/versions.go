package rollout

import (
	"cmp"
	"slices"

	"github.com/nodeboot/nodeboot/internal/revision"
)

// This file works out which versions the cluster runs, and keeps the baselines at them.

// oldestAPI returns the version of the oldest API server, or "" while a control plane's is unknown.
func (p *planner) oldestAPI() string {
	return oldest(p.planes, func(n Node) string { return cmp.Or(n.API, n.Report.Kubernetes) })
}

func (p *planner) running() revision.Running {
	known := where(p.facts.Nodes, func(n Node) bool { return n.Kubelet != "" })
	return revision.Running{
		Kubernetes:    newer(p.ControlPlanes.Kubernetes, p.oldestAPI()),
		OldestKubelet: oldest(known, func(n Node) string { return n.Kubelet }),
		Etcd:          p.ControlPlanes.Etcd,
	}
}

// observeVersions keeps the baselines true. Outside an upgrade, they follow what is done by hand.
func (p *planner) observeVersions() {
	if version := oldest(p.facts.Etcd, func(m Member) string { return m.Version }); version != "" {
		p.ControlPlanes.Etcd = version
	}
	if version := p.oldestAPI(); version != "" && p.Upgrade == "" {
		p.ControlPlanes.Kubernetes, p.Workers.Kubernetes = version, version
		if !p.Progress.Open || p.Gate.Kubernetes == "" {
			p.Gate.Kubernetes, p.Gate.Good.Kubernetes = version, version
		}
		if revision.Older(p.Installed, version) {
			p.Installed = ""
		}
	}
	// This doesn't wait for the stage, so that it also happens in a rollout that has been paused since.
	if p.target != nil && p.Progress.Open && p.controlPlanesHaveTarget() {
		rendered := p.Upgrade != "" || p.accepted(differences) || p.facts.Library.clusterEffect(p.ControlPlanes.Revision, p.Target).Configuration
		p.ControlPlanes.Applied = (p.ControlPlanes.Applied || rendered) && upgradable(p.target)
		p.ControlPlanes.Revision, p.ControlPlanes.Kubernetes = p.Target, cmp.Or(p.Upgrade, p.ControlPlanes.Kubernetes)
		p.Installed = cmp.Or(p.Upgrade, p.Installed)
	}
}

func (p *planner) controlPlanesHaveTarget() bool {
	if p.Upgrade != "" && p.memberWithoutNode() != "" {
		return false
	}
	return slices.ContainsFunc(p.planes, func(n Node) bool { return n.Report.Revision == p.Target }) &&
		!slices.ContainsFunc(p.planes, func(n Node) bool {
			given, busy := p.Orders[n.Name]
			return busy && given.Kubelet == "" || p.awaited(n)
		})
}

// memberWithoutNode names an etcd member that has no Node yet, or no longer. Its version is unknown.
func (p *planner) memberWithoutNode() string {
	for _, m := range p.facts.Etcd {
		if !slices.ContainsFunc(p.planes, func(n Node) bool { return n.Name == m.Node }) {
			return cmp.Or(m.Node, "a learner")
		}
	}
	return ""
}

// oldest returns the lowest of some versions, or "" if any is unknown.
func oldest[T any](all []T, version func(T) string) string {
	lowest := ""
	for _, one := range all {
		v := version(one)
		if v == "" {
			return ""
		}
		if lowest == "" || revision.Older(v, lowest) {
			lowest = v
		}
	}
	return lowest
}

// newer returns the higher of two versions, or the one that is known.
func newer(a, b string) string {
	if a == "" || revision.Older(a, b) {
		return b
	}
	return a
}
