package rollout

import (
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// keptIssuers limits how many issuers a new control plane accepts, so that the account fits in SSM.
const keptIssuers = 3

// issuerAccepted has STS and every API server accept the target's issuer before any token names it. Otherwise a new
// token would be refused by the servers that have yet to take the target, and by all of them if the rollout is undone.
// This stage has its own turns, in which a node stays on the revision that it has.
func (p *planner) issuerAccepted() bool {
	issuer := p.target.Issuer()
	if issuer == "" || !upgradable(p.target) {
		return true
	}
	kept := append(slices.DeleteFunc(p.ControlPlanes.Issuers.List(), func(i string) bool { return i == issuer }), issuer)
	p.ControlPlanes.Issuers = kubeadm.Issuers("").With(kept[max(len(kept)-keptIssuers, 0):]...)

	inForce := p.facts.Library.Get(p.ControlPlanes.Revision).Spec
	isNew := inForce == nil || inForce.Issuer() != issuer
	if adopted := where(p.planes, func(n Node) bool { return n.Report.Adopted }); isNew && len(adopted) > 0 {
		return p.halt(fault.Fail("the control plane %s was adopted, so its API server would refuse irsa's tokens", some(adopted)).
			Hint("replace it, and run: agent rollout resume"))
	}
	if isNew && p.Progress.Open && !p.Progress.Keys {
		if err := p.facts.Keys(p.target); err != nil {
			return p.wait("%v", err)
		}
		p.Progress.Keys = true
	}

	left := where(p.planes, func(n Node) bool {
		held := p.facts.Library.Get(n.Report.Revision).Spec
		takesTurn := n.Report.Revision != p.Target && !n.Report.Adopted && (held == nil || upgradable(held))
		return !n.Report.Issuers.Has(issuer) && takesTurn && (n.reports() || isNew) || p.Orders[n.Name].Issuers != ""
	})
	if len(left) == 0 {
		// A control plane that is joining may have been set up before the issuer was known.
		member := p.memberWithoutNode()
		return !isNew || member == "" || p.wait("etcd has a member without a Node: %s", member)
	}
	return p.giveControlPlaneTurn(left, func(n Node) revision.Order {
		return revision.Order{Revision: n.Report.Revision, Versions: revision.Versions{Issuers: p.ControlPlanes.Issuers}}
	})
}
