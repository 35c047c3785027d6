package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// This file decides when a rollout begins, and what it is to do.

// takeSpec begins a rollout if a new spec has been published. It reports whether the published spec is
// the target. A refusal is judged anew each time, so it ends when its cause does.
func (p *planner) takeSpec() bool {
	f := p.facts
	if f.Published == p.Target && p.Seen == p.Target {
		return true
	}
	p.Seen = f.Published
	for _, name := range slices.Sorted(maps.Keys(p.Orders)) {
		// Until that turn ends, nobody knows which version the cluster is at.
		if o := p.Orders[name]; !o.FetchOnly && o.Kubelet == "" && o.Versions != (revision.Versions{}) {
			return p.wait("revision %s follows when %s has finished its turn", f.Published, name)
		}
	}
	inForce := f.Library.Get(p.ControlPlanes.Revision)
	err := f.Invalid
	if err == nil && inForce.Spec != nil {
		err = revision.Admit(inForce, f.Next)
	}
	var version string
	if err == nil {
		if version = p.versionFor(f.Next.Spec); version != "" {
			err = revision.CheckUpgrade(p.running(), version, f.Next.Spec)
		}
	}
	if err != nil {
		return p.halt(fmt.Errorf("revision %s is refused: %w", f.Published, err))
	}
	p.remember(rendezvous.Revision{Name: f.Published, Kubernetes: f.Next.Spec.Kubernetes.Version, Time: f.Now})
	p.Target, p.target, p.Unrebooted = f.Published, f.Next.Spec, rendezvous.Unrebooted{}
	if left := where(f.Nodes, p.needsReboot); len(left) > 0 {
		p.Unrebooted = rendezvous.Unrebooted{Nodes: len(left), Profile: p.Reboot.Profile}
	}
	p.begin(version, nil)
	return true
}

// versionFor returns the version that a rollout of next installs, or "". Only an edit of the version
// starts an upgrade: after one by hand, the spec may well name an older version than the cluster runs.
func (p *planner) versionFor(next *spec.Cluster) string {
	before, _ := p.Find(p.ControlPlanes.Revision)
	switch wanted := next.Kubernetes.Version; {
	case !upgradable(next):
		return ""
	case wanted != "" && (wanted != before.Kubernetes || wanted == p.Upgrade):
		return wanted
	case p.Upgrade != "" && p.leftHalfway():
		return p.running().Kubernetes
	}
	return ""
}

// leftHalfway reports whether the control planes' versions differ, or a kubelet is newer than they are, as
// during a step back by a patch release.
func (p *planner) leftHalfway() bool {
	running := p.running().Kubernetes
	return slices.ContainsFunc(p.facts.Nodes, func(n Node) bool {
		return n.ControlPlane && n.reports() && n.Report.Kubernetes != running || !n.Report.Adopted && revision.Older(running, n.Report.Kubelet)
	})
}

func upgradable(c *spec.Cluster) bool { return !c.Adopt && c.Reconcile.Mode != spec.Report }

// begin starts a rollout of the target. It also starts a halted one afresh.
func (p *planner) begin(version string, reboot *rendezvous.Reboot, accepted ...Question) {
	p.Number++
	p.Began, p.Moved, p.Upgrade, p.Reboot = p.facts.Now, p.facts.Now, version, reboot
	p.Progress, p.Gate.Since = Progress{Open: true, Accepted: accepted}, time.Time{}
	p.wait("")
}

// takeRequest deals with what a person has asked, once.
func (p *planner) takeRequest(admitted bool) {
	r := p.facts.Request
	if r.ID <= p.Handled {
		return
	}
	var err error
	switch {
	case r.Verb == rendezvous.VerbPause:
		p.Held = true
	case r.Revision != p.Seen:
		err = fmt.Errorf("the request is for revision %s, and %s has been published since", r.Revision, p.Seen)
	case !admitted && p.Held && r.Verb == rendezvous.VerbResume:
		p.Held = false
	case !admitted:
		err = errors.New(p.Why)
	case p.target == nil:
		return
	case r.Verb == rendezvous.VerbResume:
		err = p.resume()
	case r.Verb != rendezvous.VerbReboot:
		err = fmt.Errorf("the steward's agent is too old for the request %q", r.Verb)
	case p.Progress.Open && p.Reboot == nil, p.Held:
		err = fmt.Errorf("a rollout is %s; reboot once it is done", p.Phase)
	default:
		p.Unrebooted = rendezvous.Unrebooted{}
		p.begin("", &rendezvous.Reboot{ID: r.ID, Profile: r.Profile}, manualMode)
	}
	if p.Handled, p.Refusal = r.ID, ""; err != nil {
		p.Refusal = err.Error()
	}
}

// resume ends a pause or a halt. It accepts the Question that the rollout last asked, and no other.
func (p *planner) resume() error {
	p.Held = false
	accepted := p.Progress.Accepted
	if p.Asks != "" {
		accepted = append(accepted, p.Asks)
	}
	switch {
	case p.Phase == rendezvous.Halted:
		p.begin(p.Upgrade, p.Reboot, append(accepted, manualMode)...)
	case p.Progress.Open:
		p.Progress.Accepted = accepted
	case p.Asks == twoMembers: // for a control plane that the last rollout missed
		p.begin("", nil, twoMembers, manualMode)
	case p.Asks == differences:
		version := p.versionBehind()
		if version != "" {
			if err := revision.CheckUpgrade(p.running(), version, p.target); err != nil {
				return err
			}
		}
		p.begin(version, nil, differences, manualMode)
	}
	return nil
}

// approved waits for a person where the spec asks for that, and where a turn would overwrite
// differences that the revision didn't make, such as a flag that was added to a static pod by hand.
func (p *planner) approved() bool {
	if p.Progress.Open && p.target.Rollout.Mode == spec.RolloutManual && !p.accepted(manualMode) {
		return p.pause(manualMode, "revision %s waits, since rollout.mode is manual", p.Target)
	}
	if p.accepted(differences) {
		return true
	}
	for _, n := range p.facts.Nodes {
		if _, busy := p.Orders[n.Name]; busy || len(n.Report.Pending) == 0 || n.silent() || n.Report.Turn.Stage.Active() || !p.needsTurn(n) {
			continue
		}
		if both := shared(n.Report.Pending, p.restarts(n)); len(both) > 0 {
			return p.pause(differences, "on %s, the rollout would also change settings of %s that differed before it", n.Name, strings.Join(both, " and "))
		}
	}
	if !p.Progress.Open || p.Progress.Addons || p.addonsBegun() {
		return true
	}
	// The differences of those that a rollout has begun to change are its own.
	untouched := slices.DeleteFunc(p.changedAddons(), func(name string) bool { return slices.Contains(p.Gate.Changing, name) })
	if both := shared(p.facts.AddonsPending, untouched); len(both) > 0 {
		return p.pause(differences, "the rollout would also change settings of %s that differed before it", strings.Join(both, " and "))
	}
	return true
}

func shared(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}

// difference describes something that differs from the spec and that no rollout has been asked to
// change, or returns "".
func (p *planner) difference() string {
	if version := p.versionBehind(); version != "" {
		return fmt.Sprintf("the spec says Kubernetes %s, and part of the cluster runs %s", version, p.running().OldestKubelet)
	}
	if p.target.Reconcile.Mode == spec.Report {
		return ""
	}
	if pending := where(p.facts.Nodes, func(n Node) bool { return n.Ready && p.pending(n) }); len(pending) > 0 {
		return fmt.Sprintf("on %s, the settings of %s differ from the spec, and need a restart", some(pending), strings.Join(pending[0].Report.Pending, " and "))
	}
	if len(p.facts.AddonsPending) > 0 {
		return fmt.Sprintf("the settings of %s differ from the spec, and need a restart", strings.Join(p.facts.AddonsPending, " and "))
	}
	return ""
}

// versionBehind returns the spec's version if a node that the agent could upgrade is older than that,
// and the control planes are not newer.
func (p *planner) versionBehind() string {
	wanted := p.target.Kubernetes.Version
	behind := func(n Node) bool {
		return n.Ready && !n.silent() && !n.Report.Adopted && (revision.Older(n.Report.Kubelet, wanted) || n.ControlPlane && revision.Older(n.Report.Kubernetes, wanted))
	}
	ahead := func(n Node) bool { return revision.Older(wanted, n.API) }
	if !upgradable(p.target) || !slices.ContainsFunc(p.facts.Nodes, behind) || slices.ContainsFunc(p.planes, ahead) {
		return ""
	}
	return wanted
}

// outOfReach returns the nodes that are older than the spec's version, and whose agent takes no turns.
func (p *planner) outOfReach() []Node {
	return where(p.facts.Nodes, func(n Node) bool {
		return upgradable(p.target) && n.Ready && !n.reports() && revision.Older(n.Kubelet, p.target.Kubernetes.Version)
	})
}
