package rollout

import (
	"errors"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// The add-ons that kubeadm makes. They follow the Kubernetes version.
const (
	kubeProxy = "kube-proxy"
	coreDNS   = "coredns"
)

const (
	// failedLimit is how long to wait for an add-on whose failure needs a person, such as a pod that keeps crashing.
	failedLimit = time.Minute
	// stalledAfter is how long kube-proxy's update may stand still, and still count as going well.
	stalledAfter = time.Minute
)

// changedAddons names the add-ons that the rollout changes.
func (p *planner) changedAddons() (names []string) {
	if p.target.Reconcile.Mode == spec.Report {
		return nil
	}
	effect := p.facts.Library.clusterEffect(p.Gate.Good.Revision, p.Target)
	upgraded := p.Upgrade != "" && p.Upgrade != p.Gate.Good.Kubernetes
	if effect.KubeProxy || upgraded {
		names = append(names, kubeProxy)
	}
	if effect.CoreDNS || upgraded {
		names = append(names, coreDNS)
	}
	if upgraded && p.target.Issuer() != "" {
		names = append(names, "pod-roles", "role-guard") // their objects depend on the version
	}
	return append(names, effect.Addons...)
}

// addonsAhead reports whether an upgrade may go on to the kubelets. kube-proxy takes ten seconds for each node,
// so its update goes on beside their turns, and holds them up only while it has trouble.
func (p *planner) addonsAhead() bool { return p.Upgrade == "" || p.addonsUpdated() || p.proxyUnderWay }

// addonsUpdated has the steward's steps follow the target, and waits for the add-ons that this changes.
// If they aren't healthy in time, the steps follow the last good revision again.
func (p *planner) addonsUpdated() bool {
	if !p.Progress.Open || p.Progress.Addons {
		return true
	}
	gate := &p.Gate
	if gate.Since.IsZero() {
		// Those that an unfinished rollout was changing may still have to go back.
		changing := slices.Concat(gate.Changing, p.changedAddons())
		if p.accepted(differences) {
			changing = append(changing, p.facts.AddonsPending...)
		}
		gate.Changing = slices.Compact(slices.Sorted(slices.Values(changing)))
		p.Addons, gate.Kubernetes, gate.Trailing, gate.Mark, gate.Since = p.Target, p.ControlPlanes.Kubernetes, false, "", p.facts.Now
		return p.wait("the add-ons are taking revision %s", p.Target)
	}
	judged := gate.Changing
	if gate.Trailing {
		judged = []string{kubeProxy}
	}
	mark, err := p.facts.Addons(judged)
	if err == nil {
		p.Progress.Addons = true
		*gate = Gate{Kubernetes: gate.Kubernetes, Good: rendezvous.Baseline{Revision: p.Target, Kubernetes: gate.Kubernetes}}
		return true
	}
	if mark != gate.Mark {
		gate.Mark, gate.Since, p.Moved = mark, p.facts.Now, p.facts.Now
	}
	if !p.addonsOverdue(err) {
		p.proxyUnderWay = p.Upgrade != "" && errors.Is(err, kube.ErrUnderWay) && p.facts.Now.Sub(gate.Since) < stalledAfter
		gate.Trailing = gate.Trailing || p.proxyUnderWay
		return p.wait("%v", err)
	}
	p.Addons, gate.Kubernetes, gate.Since = gate.Good.Revision, gate.Good.Kubernetes, time.Time{}
	p.conclude(rendezvous.Halted)
	return p.halt(fault.Fail("the add-ons went back to revision %s: %w", p.Addons, err).Hint(afterHalt))
}

// addonsOverdue reports whether the add-ons have had their time to get over an error.
func (p *planner) addonsOverdue(err error) bool {
	limit, waited := p.target.Rollout.Timeout, p.facts.Now.Sub(p.Gate.Since)
	switch {
	case fault.Failed(err):
		return waited >= min(limit, failedLimit)
	case p.Gate.Trailing:
		// A turn may keep a node or the API away, which is no fault of kube-proxy's. So its time runs from the last turn's end.
		return !slices.ContainsFunc(p.facts.Nodes, p.inTurn) && p.facts.Now.Sub(p.Moved) >= limit
	}
	return waited >= limit
}
