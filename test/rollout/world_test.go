// Package rollout_test runs the steward's planner and the nodes' takers against a model of a cluster.
//
// Those two are the real code. The model stands in for the machines, their steps, the API server and
// SSM, so that thousands of schedules of faults take seconds. It checks the rules at every tick.
package rollout_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const tick = 5 * time.Second

// edition is what a test spec varies.
type edition struct {
	version        string
	change         change
	maxUnavailable int
}

type change int

const (
	plain change = iota
	sysctl
	apiFlag
	kubeletSetting
	proxySetting
	oneIssuer
	otherIssuer
	badAPIFlag
	badKubeletSetting
	badProxySetting
	changes
)

func (e edition) text() []byte {
	kubernetes, worker := "", ""
	switch e.change {
	case sysctl:
		worker = `, sysctls: {vm.swappiness: "1"}`
	case apiFlag, badAPIFlag:
		kubernetes = fmt.Sprintf(`, clusterConfiguration: {apiServer: {extraArgs: [{name: event-ttl, value: %dh}]}}`, e.change)
	case kubeletSetting, badKubeletSetting:
		worker = fmt.Sprintf(`, kubelet: {config: {maxPods: %d}}`, 100+e.change)
	case proxySetting, badProxySetting:
		kubernetes = fmt.Sprintf(`, kubeProxy: {conntrack: {min: %d}}`, 1000+e.change)
	case plain, oneIssuer, otherIssuer, changes:
	}
	facts := spec.Facts{}
	if e.issuer() != "" {
		facts.IRSA = spec.IRSA{Bucket: "keys", Issuer: e.issuer()}
	}
	return facts.With(fmt.Appendf(nil, `apiVersion: nodeboot/v1
kind: Cluster
name: model
kubernetes: {version: %s, endpoint: "api.example.com:6443"%s}
rollout: {maxUnavailable: "%d", timeout: 2m, drainTimeout: 2m}
profiles:
  control-plane: {role: control-plane}
  worker: {role: worker%s}
`, e.version, kubernetes, e.maxUnavailable, worker))
}

func (e edition) issuer() string {
	return map[change]string{oneIssuer: "https://one.example.com", otherIssuer: "https://other.example.com"}[e.change]
}

// only returns the edition's change if it is one of some, and otherwise plain.
func (e edition) only(some ...change) change {
	if slices.Contains(some, e.change) {
		return e.change
	}
	return plain
}

// etcdOf has the versions that the tests use, with the etcd that kubeadm gives each.
var etcdOf = map[string]string{"1.33.4": "3.5.21", "1.33.6": "3.5.24", "1.34.3": "3.6.5", "1.35.2": "3.6.6"}

// catalogue holds every edition. It outlasts the worlds, since parsing and comparing specs is most of the work.
type catalogue struct {
	library  rollout.Library
	names    map[edition]string
	editions map[string]edition
	effects  sync.Map
}

var specs = sync.OnceValue(func() *catalogue {
	c := &catalogue{names: map[edition]string{}, editions: map[string]edition{}}
	for version := range etcdOf {
		for change := range changes {
			for _, most := range []int{1, 2} {
				e := edition{version, change, most}
				opened, err := revision.Opener(validate.Open).Open("model.yaml", e.text())
				if err := cmp.Or(err, opened.Violations); err != nil {
					panic(err)
				}
				c.library.Add(opened)
				c.names[e], c.editions[opened.Name()] = opened.Name(), e
			}
		}
	}
	return c
})

func (c *catalogue) effect(profile, from, to string) revision.Effect {
	key := [3]string{profile, from, to}
	known, has := c.effects.Load(key)
	if !has {
		known = revision.EffectOn(profile, c.library.Get(from).Spec, c.library.Get(to).Spec)
		c.effects.Store(key, known)
	}
	return known.(revision.Effect)
}

// world is a cluster, with its SSM.
type world struct {
	t   testing.TB
	rng *rand.Rand
	now time.Time
	log []string

	machines []*machine
	launched int
	// replicated says that the cluster is meant to have three control planes.
	replicated bool
	// shrunk is when etcd last lost a member.
	shrunk         time.Time
	maxUnavailable int

	published   string
	publishedAt time.Time
	request     rendezvous.Request
	account     rendezvous.Rollout

	state rollout.State
	// steward is nil between terms. lateOrders are those that an earlier one has yet to write.
	steward    *machine
	lateOrders map[string]rollout.Given
	backup     rollout.Backup
	lease      string

	// budgetBlocks holds every drain, and withheld is a version whose images are missing.
	budgetBlocks bool
	withheld     string
	// unreliable has writes fail now and then, before or after they take effect.
	unreliable bool
	harmed     map[string]bool
	// keysRefused is why the issuer's keys can't be published.
	keysRefused error
	// proxyReplaced is when all of kube-proxy's pods have proxyTemplate.
	proxyTemplate string
	proxyReplaced time.Time
	// signed has every issuer of which a token may be about.
	signed kubeadm.Issuers
}

func newWorld(t testing.TB, seed uint64, planes, workers, maxUnavailable int) *world {
	w := &world{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
		replicated: planes > 1, maxUnavailable: maxUnavailable, harmed: map[string]bool{},
	}
	w.publish("1.33.4", plain)
	w.state = rollout.Begin(specs().library.Get(w.published), w.now)
	w.state.ControlPlanes.Kubernetes, w.state.Workers.Kubernetes = "1.33.4", "1.33.4"
	w.account = w.state.Rollout
	for i := range planes + workers {
		w.launch(i < planes)
	}
	w.run(5)
	return w
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, w.now.Format("15:04:05 ")+fmt.Sprintf(format, args...))
}

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), strings.Join(w.log, "\n"))
}

func (w *world) publish(version string, c change) string {
	w.published, w.publishedAt = specs().names[edition{version, c, w.maxUnavailable}], w.now
	w.note("published %s: %s, change %d", w.published, version, c)
	return w.published
}

func (w *world) ask(verb rendezvous.Verb) {
	w.request = rendezvous.Request{ID: w.request.ID + 1, Verb: verb, Revision: w.published}
	w.note("asked to %s", verb)
}

func (w *world) where(keep func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !keep(m) })
}

func (w *world) planes() []*machine { return w.where(func(m *machine) bool { return m.controlPlane }) }
func (w *world) workers() []*machine {
	return w.where(func(m *machine) bool { return !m.controlPlane })
}

// quorum also holds for a cluster without one of its members, if that is given.
func (w *world) quorum(without *machine) bool {
	members, up := 0, 0
	for _, m := range w.machines {
		if m.controlPlane {
			if members++; m.etcdUp() && m != without {
				up++
			}
		}
	}
	return up > members/2
}

func (w *world) serves() bool { return slices.ContainsFunc(w.machines, (*machine).apiUp) }

func (w *world) run(ticks int) {
	for range ticks {
		w.now = w.now.Add(tick)
		for _, i := range w.rng.Perm(len(w.machines) + 1) {
			if i == len(w.machines) {
				w.direct()
			} else {
				w.machines[i].step()
			}
			w.check()
		}
		planes := len(w.planes())
		w.machines = slices.DeleteFunc(w.machines, func(m *machine) bool { return m.terminated && w.now.After(m.offUntil) && w.steward != nil })
		if len(w.planes()) < planes {
			w.shrunk = w.now
		}
	}
}

// settle runs until nothing moves any more, and returns the account.
func (w *world) settle() rendezvous.Rollout {
	w.t.Helper()
	for still, ticks := 0, 0; still < 3; ticks++ {
		if w.run(1); ticks > 2000 {
			w.failf("the rollout doesn't end: %s: %s", w.state.Phase, w.state.Why)
		}
		busy := func(m *machine) bool { return !m.on() || m.record.Turn.Stage.Active() }
		if still++; w.steward == nil || w.state.Phase == rendezvous.Going || len(w.state.Orders) > 0 || slices.ContainsFunc(w.machines, busy) {
			still = 0
		}
	}
	return w.account
}

// direct is a round of the steward, as rollout.Director makes it.
func (w *world) direct() {
	if w.steward != nil && !w.steward.apiUp() {
		w.steward = nil
	}
	if w.steward == nil {
		if serving := w.where((*machine).apiUp); len(serving) > 0 && w.rng.IntN(3) == 0 {
			w.steward, w.backup = serving[w.rng.IntN(len(serving))], rollout.Backup{}
		}
		return
	}
	if w.rng.IntN(8) == 0 {
		w.deliver(w.lateOrders)
	}
	if !slices.ContainsFunc(w.machines, func(m *machine) bool { return m.name == w.lease && m.report.Turn.Stage.Active() }) {
		w.lease = ""
	}
	next, backUp := rollout.Next(w.state, w.facts())
	if next.Phase != w.state.Phase || next.Why != w.state.Why {
		w.note("rollout %d of %s is %s (%s): %s", next.Number, next.Target, next.Phase, next.Stage, next.Why)
	}
	if w.state = next; w.stumbles() {
		w.steward, w.lateOrders = nil, next.Orders
		return
	}
	w.account, w.account.Written = next.Rollout, w.now
	if w.deliver(next.Orders); backUp {
		w.backup = rollout.Backup{Rollout: next.Number}
	}
}

func (w *world) stumbles() bool { return w.unreliable && w.rng.IntN(25) == 0 }

func (w *world) deliver(orders map[string]rollout.Given) {
	for _, m := range w.machines {
		if given, has := orders[m.name]; has && rollout.Supersedes(given.Order, m.order) {
			m.order = given.Order
			m.version++
		}
	}
}

// addons answers as the add-ons would, of which only kube-proxy takes time or can fail.
func (w *world) addons(names []string) (mark string, err error) {
	if !slices.Contains(names, "kube-proxy") {
		return "", nil
	}
	if specs().editions[w.state.Addons].change == badProxySetting {
		return "", errors.New("kube-proxy exits")
	}
	if template := w.state.Addons + w.state.Gate.Kubernetes; template != w.proxyTemplate {
		w.proxyTemplate, w.proxyReplaced = template, w.now.Add(time.Duration(len(w.machines))*tick)
	}
	if left := w.proxyReplaced.Sub(w.now); left > 0 {
		return left.String(), kube.ErrUnderWay
	}
	return "", nil
}

func (w *world) facts() rollout.Facts {
	f := rollout.Facts{
		Now: w.now, Published: w.published, Next: specs().library.Get(w.published), Request: w.request,
		Steward: w.steward.name, Library: &specs().library, Backup: w.backup,
		RemovedAPIs: func(string) ([]string, error) { return nil, nil },
		Keys:        func(*spec.Cluster) error { return w.keysRefused },
		Addons:      w.addons,
	}
	for _, m := range w.machines {
		n := rollout.Node{Name: m.name, ControlPlane: m.controlPlane, Created: m.created, Ready: m.kubeletUp(), Kubelet: m.has.kubelet, Order: m.order, Report: m.report}
		if m.apiUp() {
			n.API = m.has.pods
		}
		f.Nodes = append(f.Nodes, n)
		if m.etcdUp() {
			f.Etcd = append(f.Etcd, rollout.Member{Node: m.name, Version: m.has.etcd})
		} else if m.controlPlane {
			f.Etcd = append(f.Etcd, rollout.Member{Node: m.name, Trouble: "etcd member " + m.name + " does not answer"})
		}
	}
	return f
}

// check holds the cluster to the rules that must be true at every moment.
func (w *world) check() {
	// Of two members, one may stop if a person has agreed, or if its turn had begun while there were three.
	excused := func(m *machine) bool {
		return m.record.Turn.Order.Outage || m.disturbed() && !m.record.Turn.Applied.After(w.shrunk)
	}
	if w.replicated && !w.quorum(nil) && (len(w.planes()) != 2 || !slices.ContainsFunc(w.planes(), excused)) {
		w.failf("etcd has lost its quorum")
	}
	disturbed, broken := map[bool]int{}, 0
	oldestAPI, newestAPI, oldestKubelet, newestKubelet := 99, 0, 99, 0
	for _, m := range w.machines {
		if m.terminated {
			continue
		}
		if m.disturbed() {
			disturbed[m.controlPlane]++
		}
		if w.signed = w.signed.With(m.has.signer); m.controlPlane && m.has.issuers.With(w.signed.List()...) != m.has.issuers {
			w.failf("%s accepts %q, and tokens have been signed as %q", m.name, m.has.issuers, w.signed)
		}
		if m.has.api == badAPIFlag || m.has.kubeletConfig == badKubeletSetting {
			broken++
			w.harmed[m.name] = true
		}
		if oldestKubelet, newestKubelet = min(oldestKubelet, minor(m.has.kubelet)), max(newestKubelet, minor(m.has.kubelet)); m.controlPlane {
			oldestAPI, newestAPI = min(oldestAPI, minor(m.has.pods)), max(newestAPI, minor(m.has.pods))
		}
	}
	switch {
	case disturbed[true] > 1:
		w.failf("%d control planes are in their turn", disturbed[true])
	case disturbed[false] > w.maxUnavailable:
		w.failf("%d workers are in their turn", disturbed[false])
	case broken > 1:
		w.failf("%d nodes have a bad setting", broken)
	case newestAPI-oldestAPI > 1, newestKubelet > oldestAPI, newestAPI-oldestKubelet > 3:
		w.failf("API servers are at 1.%d to 1.%d, and kubelets at 1.%d to 1.%d", oldestAPI, newestAPI, oldestKubelet, newestKubelet)
	}
}

// minor is for the versions of etcdOf.
func minor(version string) int { return int(version[2]-'0')*10 + int(version[3]-'0') }

// mustHold fails unless the rollout is done, and has left every node on the published revision and tidy.
func (w *world) mustHold() {
	w.t.Helper()
	if w.account.Phase != rendezvous.Done || w.account.Workers.Revision != w.published || w.lease != "" {
		w.failf("the rollout is %s (%s), new workers get %s, and %q has the turn", w.account.Phase, w.account.Why, w.account.Workers.Revision, w.lease)
	}
	e := specs().editions[w.published]
	for _, m := range w.machines {
		want := software{kubeadm: e.version, kubelet: e.version, kubeletConfig: e.only(kubeletSetting)}
		if m.controlPlane {
			want = software{kubeadm: e.version, kubelet: e.version, pods: e.version, etcd: m.has.etcd, api: e.only(apiFlag), signer: e.issuer(), issuers: m.has.issuers}
		}
		if m.has != want || m.report.Revision != w.published || m.cordoned || m.excluded || revision.Older(m.has.etcd, etcdOf[e.version]) {
			w.failf("%s has %+v and revision %s, cordoned %t, excluded %t; want %+v", m.name, m.has, m.report.Revision, m.cordoned, m.excluded, want)
		}
	}
}
