package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/validate"
)

// These tests cover what the model in test/rollout lacks.

const (
	first      = "name: demo\nkubernetes: {version: 1.34.3}\n"
	patched    = "name: demo\nkubernetes: {version: 1.34.4}\n"
	newKubelet = "defaults: {kubelet: {config: {maxPods: 50}}}\n"
	newSysctl  = "defaults: {sysctls: {vm.swappiness: '1'}}\n"
)

func open(t *testing.T, text string) revision.Opened {
	t.Helper()
	opened, err := revision.Opener(validate.Open).Open("test.yaml", []byte(text))
	if err := cmp.Or(err, opened.Violations); err != nil {
		t.Fatal(err)
	}
	return opened
}

// obedient is a control plane and a worker that finish each order at once.
type obedient struct {
	*testing.T
	state State
	facts Facts
	// turns are the orders so far, less those only to fetch.
	turns     []revision.Order
	backups   int
	backupErr error
	// etcd is the version that a revision gives etcd, and failing the node whose turns fail.
	etcd, failing string
}

func newObedient(t *testing.T, text string) *obedient {
	c := &obedient{T: t, facts: Facts{
		Now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), Library: &Library{}, Steward: "control-plane",
		Etcd:        []Member{{Node: "control-plane", Version: "3.6.5"}},
		RemovedAPIs: func(string) ([]string, error) { return nil, nil },
		Addons:      func([]string) (string, error) { return "", nil },
	}}
	opened := open(t, text)
	for _, name := range []string{"control-plane", "worker"} {
		n := Node{Name: name, ControlPlane: name != "worker", Ready: true, Report: revision.Report{Revision: opened.Name(), Profile: name}}
		n.install("1.34.3", "1.34.3")
		c.facts.Nodes = append(c.facts.Nodes, n)
	}
	c.state = Begin(opened, c.facts.Now)
	c.publish(text)
	return c
}

func (n *Node) install(kubernetes, kubelet string) {
	n.Report.Kubernetes, n.Report.Kubelet = cmp.Or(kubernetes, n.Report.Kubernetes), cmp.Or(kubelet, n.Report.Kubelet)
	if n.Kubelet = n.Report.Kubelet; n.ControlPlane {
		n.API = n.Report.Kubernetes
	}
}

func (c *obedient) worker() *Node { return &c.facts.Nodes[1] }

func (c *obedient) publish(text string) {
	c.facts.Next = open(c.T, text)
	c.facts.Published = c.facts.Next.Name()
	c.facts.Library.Add(c.facts.Next)
	c.run()
}

func (c *obedient) resume() {
	c.facts.Request = rendezvous.Request{ID: c.facts.Request.ID + 1, Verb: rendezvous.VerbResume, Revision: c.facts.Published}
	c.run()
}

// run makes more rounds than any rollout here needs.
func (c *obedient) run() {
	for range 20 {
		c.facts.Now = c.facts.Now.Add(time.Second)
		var backUp bool
		if c.state, backUp = Next(c.state, c.facts); backUp {
			c.facts.Backup = Backup{c.state.Number, c.backupErr}
			c.backups++
		}
		for i, n := range c.facts.Nodes {
			if given, has := c.state.Orders[n.Name]; has {
				c.obey(&c.facts.Nodes[i], given.Order)
			}
		}
	}
}

func (c *obedient) obey(n *Node, o revision.Order) {
	n.Order = o
	n.Report.Turn = revision.Turn{ID: o.ID, Rollout: o.Rollout, Revision: o.Revision, Stage: revision.Done, Changed: !o.FetchOnly, Etcd: c.etcd}
	if !o.FetchOnly && n.Name == c.failing {
		n.Report.Turn.Stage = revision.Failed
	}
	if o.FetchOnly || n.Name == c.failing {
		return
	}
	c.turns = append(c.turns, o)
	n.install(o.Kubernetes, o.Kubelet)
	if n.Report.Revision = o.Revision; o.Restarts == revision.All {
		n.Report.Pending, n.Report.Corrected = nil, o.Rollout
	}
}

func (c *obedient) mustStand(phase rendezvous.Phase, why string) {
	c.Helper()
	if c.state.Phase != phase || !strings.Contains(c.state.Why, why) || len(c.turns) > 0 {
		c.Fatalf("the rollout is %s (%s) after %+v; want %s (%s) and no turn", c.state.Phase, c.state.Why, c.turns, phase, why)
	}
}

func (c *obedient) mustBeDoneAt(version string) {
	c.Helper()
	if c.state.Phase != rendezvous.Done || c.state.Workers != (rendezvous.Baseline{Revision: c.facts.Published, Kubernetes: version}) {
		c.Fatalf("the rollout is %s (%s), and new workers get %+v", c.state.Phase, c.state.Why, c.state.Workers)
	}
	for _, n := range c.facts.Nodes {
		if n.Report.Revision != c.facts.Published || n.Report.Kubernetes != version || n.Kubelet != version {
			c.Errorf("%s reports %+v", n.Name, n.Report)
		}
	}
	c.turns = nil
}

func TestManualModeWaitsForAResumeOfEachRevision(t *testing.T) {
	const manual = first + "rollout: {mode: manual}\n"
	c := newObedient(t, manual)
	for _, change := range []string{newKubelet, newSysctl} {
		c.publish(manual + change)
		c.mustStand(rendezvous.Paused, "rollout.mode is manual")
		c.resume()
		c.mustBeDoneAt("1.34.3")
	}
}

func TestResumeHoldsOnlyForTheRevisionThatThePersonSaw(t *testing.T) {
	const manual = first + "rollout: {mode: manual}\n"
	c := newObedient(t, manual)
	c.publish(manual + newSysctl)
	c.facts.Request = rendezvous.Request{ID: 1, Verb: rendezvous.VerbResume, Revision: c.facts.Published}
	c.publish(manual + newKubelet)
	if c.mustStand(rendezvous.Paused, "manual"); c.state.Handled != 1 || !strings.Contains(c.state.Refusal, "has been published since") {
		t.Errorf("request %d was refused with %q", c.state.Handled, c.state.Refusal)
	}
}

func TestEarlierDifferencesWaitForResume(t *testing.T) {
	for name, test := range map[string]struct{ text, why string }{
		"with no new revision":       {first, "on worker, the settings of kubelet differ"},
		"in the way of the revision": {first + newKubelet, "on worker, the rollout would also change settings of kubelet"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newObedient(t, first)
			c.worker().Report.Pending = []string{revision.Kubelet}
			c.publish(test.text)
			c.mustStand(rendezvous.Paused, test.why)
			c.resume()
			if c.mustBeDoneAt("1.34.3"); len(c.worker().Report.Pending) > 0 {
				t.Error("the difference is still there")
			}
		})
	}
}

func TestRevisionPassesDifferencesThatItDoesNotTouch(t *testing.T) {
	c := newObedient(t, first)
	c.worker().Report.Pending = []string{revision.Kubelet}
	c.publish(first + newSysctl)
	if r := c.worker().Report; r.Revision != c.facts.Published || len(r.Pending) == 0 || c.state.Asks != differences {
		t.Errorf("the worker reports %+v, and the rollout is %s (%s)", r, c.state.Phase, c.state.Why)
	}
}

func TestAddonsDifferencesWaitForResume(t *testing.T) {
	c := newObedient(t, first)
	c.facts.AddonsPending = []string{coreDNS}
	c.facts.Addons = func(names []string) (string, error) {
		if slices.Contains(names, coreDNS) {
			c.facts.AddonsPending = nil
		}
		return "", nil
	}
	c.run()
	c.mustStand(rendezvous.Paused, "the settings of coredns differ")
	c.resume()
	c.mustBeDoneAt("1.34.3")
}

func TestKubeletsGoOnBesideKubeProxyOnlyWhileThatGoesWell(t *testing.T) {
	c := newObedient(t, first)
	var judged []string
	answer := func(err error) {
		c.facts.Addons = func(names []string) (string, error) { judged = names; return "", err }
		c.run()
	}
	expect := func(why, plane, worker string) {
		t.Helper()
		if !strings.Contains(c.state.Why, why) || c.facts.Nodes[0].Kubelet != plane || c.worker().Kubelet != worker || c.state.Workers.Kubernetes != "1.34.3" {
			t.Fatalf("the rollout is %s (%s) after %+v, and new workers get %s", c.state.Phase, c.state.Why, c.turns, c.state.Workers.Kubernetes)
		}
	}
	answer(errors.New("the first pod is starting"))
	c.publish(patched)
	expect("the first pod", "1.34.3", "1.34.3")

	// A turn that is out goes on, and no other begins.
	c.facts.Addons = func([]string) (string, error) { return "", kube.ErrUnderWay }
	c.state, _ = Next(c.state, c.facts)
	answer(errors.New("the second pod exits"))
	if expect("the second pod", "1.34.4", "1.34.3"); !slices.Equal(judged, []string{kubeProxy}) {
		t.Errorf("%v are judged while nodes drain", judged)
	}

	answer(kube.ErrUnderWay)
	expect(kube.ErrUnderWay.Error(), "1.34.4", "1.34.4")
	answer(nil)
	c.mustBeDoneAt("1.34.4")
}

func TestTheTimeOfATurnIsNotCountedAgainstKubeProxy(t *testing.T) {
	c := newObedient(t, first)
	c.facts.Addons = func([]string) (string, error) { return "", errors.New("the first pod is starting") }
	c.publish(patched)
	c.facts.Addons = func([]string) (string, error) { return "", kube.ErrUnderWay }
	later := func(d time.Duration) rendezvous.Phase {
		c.facts.Now = c.facts.Now.Add(d)
		c.state, _ = Next(c.state, c.facts)
		return c.state.Phase
	}
	later(0)
	plane := &c.facts.Nodes[0]
	order := c.state.Orders[plane.Name].Order
	plane.Order, plane.Report.Turn = order, revision.Turn{ID: order.ID, Stage: revision.Applying}
	if later(time.Hour) != rendezvous.Going {
		t.Fatalf("during a long turn: %s", c.state.Why)
	}
	if c.obey(plane, order); later(time.Second) != rendezvous.Going || len(c.state.Orders) > 0 {
		t.Fatalf("with kube-proxy standing still after it: %s, and the orders %v", c.state.Why, c.state.Orders)
	}
	if later(time.Hour) != rendezvous.Halted || !strings.Contains(c.state.Why, "the add-ons went back") {
		t.Fatalf("after kube-proxy's own time: %s", c.state.Why)
	}
}

func TestRemovedAPIsHaltAnUpgradeUntilResume(t *testing.T) {
	c := newObedient(t, first)
	c.facts.RemovedAPIs = func(string) ([]string, error) { return nil, errors.New("no answer") }
	c.publish("name: demo\nkubernetes: {version: 1.35.2}\n")
	c.mustStand(rendezvous.Going, "no answer")
	c.facts.RemovedAPIs = func(version string) ([]string, error) { return []string{"gone-in/" + version}, nil }
	c.run()
	c.mustStand(rendezvous.Halted, "gone-in/1.35.2")
	c.resume()
	c.mustBeDoneAt("1.35.2")
}

func TestUpgradeWaitsForABackup(t *testing.T) {
	c := newObedient(t, first)
	c.backupErr = errors.New("the bucket is gone")
	c.publish(patched)
	c.mustStand(rendezvous.Going, "the bucket is gone")
	c.backups, c.backupErr = 0, nil
	c.run()
	c.mustBeDoneAt("1.34.4")
	if c.publish(patched + newKubelet); c.backups != 1 {
		t.Errorf("an upgrade and a new setting took %d backups", c.backups)
	}
}

func TestClusterUpgradedByHandIsLeftAlone(t *testing.T) {
	c := newObedient(t, first)
	for i := range c.facts.Nodes {
		c.facts.Nodes[i].install("1.35.2", "1.35.2")
	}
	c.run()
	c.mustStand(rendezvous.Done, "")
	c.publish(first + newKubelet) // which still names the old version
	c.mustBeDoneAt("1.35.2")
}

func TestNodeThatIsBehindTheSpecWaitsForResume(t *testing.T) {
	c := newObedient(t, first)
	c.worker().install("1.33.4", "1.33.4")
	c.run()
	c.mustStand(rendezvous.Paused, "part of the cluster runs 1.33.4")
	c.resume()
	c.mustBeDoneAt("1.34.3")
}

func TestAdoptedClusterAndReportModeInstallNothing(t *testing.T) {
	for _, mode := range []string{"adopt: true\n", "reconcile: {mode: report}\n"} {
		t.Run(mode, func(t *testing.T) {
			c := newObedient(t, first+mode)
			c.publish(patched + mode)
			if c.mustBeDoneAt("1.34.3"); c.backups > 0 || c.state.ControlPlanes.Applied {
				t.Errorf("%d backups were taken, and the baseline is %+v", c.backups, c.state.ControlPlanes)
			}
		})
	}
}

func TestAdoptedControlPlaneHaltsAnUpgrade(t *testing.T) {
	c := newObedient(t, first)
	c.facts.Nodes[0].Report.Adopted = true
	c.publish(patched)
	c.mustStand(rendezvous.Halted, "control-plane was adopted")
}

func TestAdoptedWorkerIsLeftOutOfAnUpgrade(t *testing.T) {
	c := newObedient(t, first)
	c.worker().Report.Adopted = true
	c.publish(patched)
	if c.state.Phase != rendezvous.Done || c.facts.Nodes[0].Kubelet != "1.34.4" || c.worker().Kubelet != "1.34.3" {
		t.Errorf("the rollout is %s (%s) after %+v", c.state.Phase, c.state.Why, c.turns)
	}
}

func TestHistoryWrapsAndKeepsTheRevisionInForce(t *testing.T) {
	c := newObedient(t, first)
	inForce := c.state.History[0]
	var names []string
	for i := range 2*rendezvous.Slots + 3 {
		c.publish(fmt.Sprintf("%srollout: {mode: manual}\n# %d\n", first, i))
		names = append(names, c.facts.Published)
	}
	var kept []string
	slots := map[int]bool{}
	for _, h := range c.state.History[1:] {
		if kept = append(kept, h.Name); h.Slot != inForce.Slot && h.Slot < rendezvous.Slots {
			slots[h.Slot] = true
		}
	}
	const others = rendezvous.Slots - 1
	if c.state.History[0] != inForce || !slices.Equal(kept, names[len(names)-others:]) || len(slots) != others {
		t.Errorf("the history is %+v", c.state.History)
	}
}
