package rollout_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// software is what a machine has on its disk.
type software struct {
	kubeadm, kubelet string
	// pods is the version of the static pods.
	pods, etcd         string
	api, kubeletConfig change
	signer             string
	issuers            kubeadm.Issuers
}

// machine is the model of a node. It implements turn.Node and turn.Cluster.
type machine struct {
	*world
	name         string
	controlPlane bool
	created      time.Time
	taker        *turn.Taker

	joinedWith state.Revision
	record     state.Turns
	has, saved software
	fetched    map[string]bool

	boots               int
	terminated, adopted bool
	// Each is away until its time.
	offUntil, agentUntil, etcdUntil, apiUntil, kubeletUntil time.Time

	// These are the Node's.
	order    revision.Order
	report   revision.Report
	cordoned bool
	excluded bool
	version  int
}

// launch joins a node by the baseline in the account. It returns nil if the node can't start on that.
func (w *world) launch(controlPlane bool) *machine {
	w.launched++
	m := &machine{world: w, name: fmt.Sprint("worker-", w.launched), controlPlane: controlPlane, created: w.now, fetched: map[string]bool{}}
	baseline, profile := w.account.Workers, "worker"
	if controlPlane {
		m.name, baseline, profile = fmt.Sprint("plane-", w.launched), w.account.ControlPlanes, "control-plane"
	}
	e := specs().editions[baseline.Revision]
	m.joinedWith = state.Revision{Spec: specs().library.Get(baseline.Revision).Text, Profile: profile}
	m.has = software{kubeadm: baseline.Kubernetes, kubelet: baseline.Kubernetes, kubeletConfig: e.only(kubeletSetting, badKubeletSetting)}
	if controlPlane {
		m.has.pods, m.has.etcd = baseline.Kubernetes, newest(etcdOf[baseline.Kubernetes], baseline.Etcd)
		m.has.api, m.has.kubeletConfig = e.only(apiFlag, badAPIFlag), plain
		m.has.signer, m.has.issuers = e.issuer(), baseline.Issuers.With(e.issuer())
	}
	if m.has.api == badAPIFlag {
		w.failf("a new node gets the bad revision %s", baseline.Revision)
	}
	if m.has.kubeletConfig == badKubeletSetting { // no worker was there to try it on
		return nil
	}
	w.machines = append(w.machines, m)
	w.note("%s joins with %+v", m.name, m.has)
	return m
}

func newest(versions ...string) (found string) {
	for _, v := range versions {
		if found == "" || revision.Older(found, v) {
			found = v
		}
	}
	return found
}

func (m *machine) on() bool     { return !m.terminated && !m.now.Before(m.offUntil) }
func (m *machine) etcdUp() bool { return m.controlPlane && m.on() && !m.now.Before(m.etcdUntil) }
func (m *machine) apiUp() bool {
	return m.etcdUp() && m.has.api != badAPIFlag && !m.now.Before(m.apiUntil) && m.quorum(nil)
}

func (m *machine) kubeletUp() bool {
	return m.on() && m.has.kubeletConfig != badKubeletSetting && !m.now.Before(m.kubeletUntil)
}

// disturbed reports whether a turn keeps the node from its work.
func (m *machine) disturbed() bool {
	t := m.record.Turn
	return m.cordoned || t.Stage.Active() && !t.Applied.IsZero() && (len(t.Permits) > 0 || t.Order.Reboot != 0)
}

func (m *machine) inTicks(least, most int) time.Time {
	return m.now.Add(time.Duration(least+m.rng.IntN(most-least+1)) * tick)
}

func (m *machine) kill() { m.taker, m.agentUntil = nil, m.inTicks(0, 3) }

func (m *machine) powerOff(until time.Time) {
	m.taker, m.offUntil = nil, until
	m.boots++
	m.note("%s is off until %s", m.name, until.Format(time.TimeOnly))
}

func (m *machine) terminate() {
	m.terminated, m.offUntil = true, m.inTicks(1, 10) // by then its Node and its member are removed
	m.note("%s is terminated", m.name)
}

func (m *machine) step() {
	if !m.on() || m.now.Before(m.agentUntil) {
		return
	}
	if m.taker == nil {
		m.taker = &turn.Taker{Node: m, Cluster: m, Now: func() time.Time { return m.now }}
	}
	m.converge()
	for again := true; again && m.taker != nil; {
		var err error
		if again, err = m.taker.Step(m.t.Context()); errors.Is(err, errKilled) {
			m.kill()
		}
	}
}

func (m *machine) inForce() state.Revision {
	if r := m.record.InForce(); r.Spec != nil {
		return r
	}
	return m.joinedWith
}

// wanted is what the node's steps would make of its software, as far as its turn permits.
func (m *machine) wanted() software {
	want, leave, e := m.has, m.record.Leave(), specs().editions[revision.Name(m.inForce().Spec)]
	want.kubeadm = cmp.Or(leave.Versions.Kubernetes, want.kubeadm)
	if slices.Contains(leave.Restarts, revision.Kubelet) {
		if want.kubelet = cmp.Or(leave.Versions.Kubelet, want.kubelet); !m.controlPlane {
			want.kubeletConfig = e.only(kubeletSetting, badKubeletSetting)
		}
	}
	if m.controlPlane && slices.Contains(leave.Restarts, "kube-apiserver") {
		want.pods, want.api = want.kubeadm, e.only(apiFlag, badAPIFlag)
		want.signer, want.issuers = e.issuer(), want.issuers.With(leave.Versions.Issuers.List()...).With(e.issuer())
	}
	if m.controlPlane && slices.Contains(leave.Restarts, "etcd") {
		want.etcd = newest(want.etcd, etcdOf[want.kubeadm], leave.Versions.Etcd)
	}
	return want
}

func (m *machine) converge() {
	want := m.wanted()
	if want.etcd != m.has.etcd && m.othersDown() != nil {
		return
	}
	switch {
	case want.kubeadm != m.has.kubeadm && !m.fetched[want.kubeadm]:
		m.failf("%s installs %s without having fetched it", m.name, want.kubeadm)
	case minor(want.kubelet) != minor(m.has.kubelet) && !m.cordoned && !m.record.Turn.Order.Alone:
		m.failf("%s changes its kubelet's minor version without a drain", m.name)
	case want.pods != m.has.pods && !m.state.Progress.BackedUp && m.record.Turn.Order.Rollout == m.state.Number && m.state.Upgrade != "":
		m.failf("%s is upgraded without a backup", m.name)
	}
	if revision.MinorSteps(m.has.etcd, want.etcd) > 0 {
		for _, other := range m.planes() {
			if revision.Older(other.has.etcd, "3.5.32") && !other.terminated {
				m.failf("%s goes to etcd %s while %s has %s", m.name, want.etcd, other.name, other.has.etcd)
			}
		}
	}
	m.install(want)
}

func (m *machine) install(next software) {
	if next == m.has {
		return
	}
	if next.etcd != m.has.etcd {
		m.etcdUntil = m.inTicks(1, 2)
	}
	if next.etcd != m.has.etcd || next.pods != m.has.pods || next.api != m.has.api || next.signer != m.has.signer || next.issuers != m.has.issuers {
		m.apiUntil = m.inTicks(2, 4)
	}
	if next.kubelet != m.has.kubelet || next.kubeletConfig != m.has.kubeletConfig {
		m.kubeletUntil = m.inTicks(1, 3)
	}
	m.has = next
	m.note("%s has %+v", m.name, next)
}

var (
	errKilled = fmt.Errorf("the agent was killed: %w", context.Canceled)
	errNoAPI  = errors.New("no API server answers")
)

// write makes a change, unless the agent is killed first. It may also be killed just afterwards.
func (m *machine) write(change func()) error {
	if m.taker == nil || m.stumbles() {
		m.taker = nil
		return errKilled
	}
	if change(); m.stumbles() {
		m.taker = nil
		return errKilled
	}
	return nil
}

func (m *machine) call(change func()) error {
	if !m.serves() || !m.on() {
		return errNoAPI
	}
	return m.write(change)
}

func (m *machine) Load() (state.Turns, error) { return m.record, nil }

func (m *machine) Store(r state.Turns) error {
	return m.write(func() {
		if r.Turn.Stage != m.record.Turn.Stage {
			m.note("%s: %s %s %+v %s", m.name, r.Turn.Stage, r.Turn.Order.Revision, r.Turn.Order.Versions, r.Turn.Why)
		}
		m.record = r
	})
}

func (m *machine) Look(ctx context.Context) (turn.Self, error) {
	self := turn.Self{
		InForce: m.inForce(), ControlPlane: m.controlPlane, Adopted: m.adopted, BootID: strconv.Itoa(m.boots),
		Installed: revision.Versions{Kubernetes: m.has.kubeadm, Kubelet: m.has.kubelet, Etcd: m.has.etcd, Issuers: m.has.issuers},
	}
	for _, trouble := range m.Judge(ctx, m.now) {
		self.Unsettled = append(self.Unsettled, trouble.Step)
	}
	return self, nil
}

func (m *machine) Open(_ context.Context, name string) (turn.Target, error) {
	opened, held := specs().library.Get(name), m.inForce()
	return turn.Target{
		Revision: state.Revision{Spec: opened.Text, Profile: held.Profile}, Rollout: opened.Spec.Rollout,
		Effect: specs().effect(held.Profile, revision.Name(held.Spec), name),
	}, nil
}

func (m *machine) Fetch(_ context.Context, t state.Turn) (fetched turn.Fetched, err error) {
	version := cmp.Or(t.Order.Kubernetes, m.has.kubeadm)
	if version == m.withheld {
		return fetched, fault.Fail("pull kube-proxy:v%s: not found", version)
	}
	if m.fetched[version] = true; m.controlPlane {
		fetched.Etcd = newest(m.has.etcd, etcdOf[version], t.Order.Etcd)
	}
	return fetched, nil
}

func (m *machine) OthersHealthy(context.Context) (int, error) { return len(m.planes()), m.othersDown() }

func (m *machine) othersDown() error {
	for _, other := range m.machines {
		if other != m && other.controlPlane && !other.etcdUp() && m.etcdUp() {
			return fault.Wait("the member %s is down", other.name)
		}
	}
	return nil
}

func (m *machine) Save(context.Context, state.Turn) error { return m.write(func() { m.saved = m.has }) }

func (m *machine) PutBack(context.Context) error {
	old := m.saved
	risen := !slices.ContainsFunc(m.planes(), func(p *machine) bool { return revision.MinorSteps(old.etcd, p.has.etcd) <= 0 })
	var waiting error
	if old.etcd != m.has.etcd && !risen {
		waiting = m.othersDown()
	}
	if risen || waiting != nil {
		old.etcd = m.has.etcd
	}
	return cmp.Or(m.write(func() { m.install(old) }), waiting)
}

func (m *machine) Judge(context.Context, time.Time) (troubles []turn.Trouble) {
	if m.wanted() != m.has {
		troubles = append(troubles, turn.Trouble{Step: "binaries", Due: true, Disruptive: true})
	}
	if !m.kubeletUp() {
		troubles = append(troubles, turn.Trouble{Step: "kubelet", Err: errors.New("the kubelet exits"), Hard: m.has.kubeletConfig == badKubeletSetting})
	}
	if m.controlPlane && !m.apiUp() {
		troubles = append(troubles, turn.Trouble{Step: "pod-manifests", Err: errors.New("kube-apiserver exits"), Hard: m.has.api == badAPIFlag})
	}
	if !m.serves() {
		troubles = append(troubles, turn.Trouble{Step: "ready", Err: errNoAPI, Network: true})
	}
	return troubles
}

func (m *machine) Reboot(context.Context) error {
	return m.write(func() { m.powerOff(m.inTicks(2, 6)) })
}

func (*machine) Restart(context.Context, []string, time.Time, time.Time) error { return nil }
func (*machine) LeaveBalancer(context.Context)                                 {}
func (*machine) Discard(bool) error                                            { return nil }
func (*machine) RemoveImages(context.Context, []string) ([]string, error)      { return nil, nil }

func (m *machine) Read(context.Context) (turn.Posted, error) {
	if !m.serves() || !m.on() {
		return turn.Posted{}, errNoAPI
	}
	posted := turn.Posted{Order: m.order, Report: m.report, Version: strconv.Itoa(m.version)}
	if m.stumbles() {
		m.direct() // the steward may write between the node's read and its answer
	}
	return posted, nil
}

func (m *machine) Post(_ context.Context, posted turn.Posted, report revision.Report) error {
	if posted.Version != strconv.Itoa(m.version) {
		return errors.New("the Node has changed")
	}
	return m.call(func() { m.report = report; m.version++ })
}

func (m *machine) Claim(context.Context) error {
	if m.lease != "" && m.lease != m.name {
		return turn.ErrTaken
	}
	return m.call(func() { m.lease = m.name })
}

func (m *machine) Release(context.Context) error {
	return m.call(func() {
		if m.lease == m.name {
			m.lease = ""
		}
	})
}

func (m *machine) Cordoned(context.Context) (bool, error) { return m.cordoned, m.call(func() {}) }

func (m *machine) Exclude(_ context.Context, on bool) error {
	return m.call(func() { m.excluded = on })
}

func (m *machine) Cordon(_ context.Context, on bool) error { return m.call(func() { m.cordoned = on }) }

func (m *machine) Evict(_ context.Context, since time.Time) error {
	switch {
	case !m.excluded:
		return errors.New("the node is still in load balancers")
	case m.budgetBlocks && !m.controlPlane:
		return errors.New("a disruption budget holds shop/web")
	case m.now.Sub(since) < tick:
		return errors.New("pods are still ending")
	}
	return m.call(func() {})
}
