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

// failedLimit is how long to wait for an add-on whose failure needs a person, such as a pod that keeps crashing.
const failedLimit = time.Minute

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
	limit := p.target.Rollout.Timeout
	if fault.Failed(err) {
		limit = min(limit, failedLimit)
	}
	if p.facts.Now.Sub(gate.Since) < limit {
		p.proxyUnderWay = p.Upgrade != "" && errors.Is(err, kube.ErrUnderWay)
		gate.Trailing = gate.Trailing || p.proxyUnderWay
		return p.wait("%v", err)
	}
	p.Addons, gate.Kubernetes, gate.Since = gate.Good.Revision, gate.Good.Kubernetes, time.Time{}
	p.conclude(rendezvous.Halted)
	return p.halt(fault.Fail("the add-ons went back to revision %s: %w", p.Addons, err).Hint(afterHalt))
}
