package rollout

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// firstReport is how long after its Node was made a node may take to report.
const firstReport = 2 * time.Minute

// The stages in which a control plane's turn has rules of its own.
const (
	etcdStage     = "etcd"
	issuerStage   = "issuer"
	kubeletsStage = "kubelets"
)

// planner is one call of Next.
type planner struct {
	State
	facts Facts
	// target is the spec of State.Target, or nil if that can't be had.
	target          *spec.Cluster
	planes, workers []Node
	backUp          bool
	// proxyUnderWay says that this call has found kube-proxy's update to be going well.
	proxyUnderWay bool
}

// Next returns the state that follows from the facts. The caller stores it, and only then hands out
// its orders. If backUp is set, the caller takes a backup, and gives the outcome in the next Facts.
func Next(s State, f Facts) (next State, backUp bool) {
	p := &planner{State: s.clone(), facts: f, target: f.Library.Get(s.Target).Spec}
	p.planes = where(f.Nodes, func(n Node) bool { return n.ControlPlane })
	p.workers = where(f.Nodes, func(n Node) bool { return !n.ControlPlane })

	p.endTurns()
	p.observeVersions()
	admitted := p.takeSpec()
	p.takeRequest(admitted)
	switch {
	case !admitted, p.Phase == rendezvous.Halted:
	case p.Held:
		p.pause("", "rollouts are paused")
	case p.target == nil:
		p.wait("revision %s can't be read from SSM", p.Target)
	default:
		p.advance()
	}
	p.summarize()
	if p.Phase != s.Phase {
		p.Moved = f.Now
	}
	return p.State, p.backUp
}

// advance goes through the stages, and stops at the first that has work left.
func (p *planner) advance() {
	stages := []struct {
		name     string
		finished func() bool
	}{
		{"", p.approved},
		{"checks", p.checked},
		{"download", p.fetched},
		{"backup", p.backedUp},
		{etcdStage, p.etcdPatched},
		{issuerStage, p.issuerAccepted},
		{"control-planes", p.controlPlanesUpdated},
		// An upgrade's add-ons come before the kubelets. Otherwise they come last, since they may need
		// the labels that the same revision gives to the workers.
		{"add-ons", p.addonsAhead},
		{kubeletsStage, p.kubeletsUpdated},
		{"workers", p.workersUpdated},
		{"add-ons", p.addonsUpdated},
		{"workers", p.complete},
	}
	for _, stage := range stages {
		if p.Stage = stage.name; !stage.finished() {
			return
		}
	}
	p.Stage, p.Upgrade, p.Reboot, p.Progress = "", "", nil, Progress{}
	switch what, behind := p.difference(), p.outOfReach(); {
	case what != "":
		p.pause(differences, "%s", what)
	case len(behind) == 0:
		p.Phase, p.Why, p.Hint, p.Asks = rendezvous.Done, "", "", ""
	case p.facts.Now.Sub(behind[0].Created) < firstReport:
		p.wait("%s has yet to report", behind[0].Name)
	default:
		p.pause("", "the agent on %s takes no turns, so the kubelet there stays at %s", some(behind), behind[0].Kubelet)
		p.Hint = "install this release's agent there, or replace the instance"
	}
}

// complete makes the target the revision that new nodes start with. Those that joined during the
// rollout get their turn only now, so that a cluster which keeps growing still comes to an end.
func (p *planner) complete() bool {
	if !p.stayedWell(p.facts.Nodes) {
		return false
	}
	p.Workers = rendezvous.Baseline{Revision: p.Target, Kubernetes: p.ControlPlanes.Kubernetes}
	p.conclude(rendezvous.Done)
	return p.giveWorkersTurns(p.workers)
}

// stayedWell waits while any of some nodes says that it has got worse since the rollout changed it, and
// halts if that lasts.
func (p *planner) stayedWell(nodes []Node) bool {
	worse := where(nodes, func(n Node) bool { return p.unwell(n) && n.Report.Worse })
	if len(worse) == 0 {
		p.Progress.Worse = time.Time{}
		return true
	}
	why := fmt.Sprintf("%s has not stayed healthy since its turn: %s", some(worse), worse[0].Report.Trouble)
	if p.Progress.Worse = cmp.Or(p.Progress.Worse, p.facts.Now); p.facts.Now.Sub(p.Progress.Worse) < p.target.Rollout.Timeout {
		return p.wait("%s", why)
	}
	p.conclude(rendezvous.Halted)
	return p.halt(fault.Fail("%s", why).Hint("agent status on it has the error; " + afterHalt))
}

// wait, pause and halt set the phase. They return false, as a stage does that isn't finished.
func (p *planner) wait(format string, args ...any) bool {
	p.Phase, p.Why, p.Hint, p.Asks = rendezvous.Going, fmt.Sprintf(format, args...), "", ""
	return false
}

func (p *planner) pause(q Question, format string, args ...any) bool {
	p.Phase, p.Why, p.Asks = rendezvous.Paused, fmt.Sprintf(format, args...), q
	if p.Hint = "to go on: agent rollout resume"; q == differences {
		p.Hint = "agent plan on a node shows what would change there; to go on: agent rollout resume"
	}
	return false
}

func (p *planner) halt(err error) bool {
	p.Phase, p.Why, p.Hint, p.Asks = rendezvous.Halted, err.Error(), fault.Remedy(err), ""
	return false
}

const afterHalt = "publish a corrected spec, or run agent rollout undo; to try this one again: agent rollout resume"

// summarize fills in what only people read.
func (p *planner) summarize() {
	p.Nodes, p.Updated, p.Turns = len(p.facts.Nodes), 0, nil
	for _, n := range p.facts.Nodes {
		given, has := p.Orders[n.Name]
		switch {
		case has && len(p.Turns) < rendezvous.MostTurnsListed:
			holder := rendezvous.TurnHolder{Instance: cmp.Or(n.Instance, n.Name)}
			if n.Report.Turn.ID == given.ID {
				holder.Stage = string(n.Report.Turn.Stage)
			}
			p.Turns = append(p.Turns, holder)
		case !has && n.reports() && !p.needsTurn(n) && !p.needsKubelet(n):
			p.Updated++
		}
	}
}
