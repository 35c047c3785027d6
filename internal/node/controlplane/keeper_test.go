package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	newAPIFlag  = "apiServer: {extraArgs: [{name: a-secret, value: hunter2}]}\n"
	badAPIFlag  = "apiServer: {extraArgs: [{name: bad, value: x}]}\n"
	newEtcdFlag = "etcd: {local: {extraArgs: [{name: snapshot-count, value: '5'}]}}\n"

	apiRestarts = "stop kube-scheduler kube-controller-manager kube-apiserver start"
	allRestart  = "stop kube-scheduler kube-controller-manager kube-apiserver etcd start"
)

func (m *machine) requireEvents(want string) {
	m.t.Helper()
	if got := strings.Join(m.events, " "); got != want {
		m.t.Errorf("got the events %q, want %q", got, want)
	}
	m.events = nil
}

func setFlag(name, value string) func(manifest) manifest {
	return func(m manifest) manifest { return m.withFlag(name, value) }
}

func setImage(image string) func(manifest) manifest {
	return func(m manifest) manifest { m.container().Image = image; return m }
}

func TestOnlyADifferenceInMeaningIsDrift(t *testing.T) {
	const issuers = "apiServer: {extraArgs: [{name: issuer, value: b}, {name: issuer, value: a}]}"
	raiseQuota := func(m *machine) { m.edit(kubeadm.Etcd, setFlag(kubeadm.EtcdQuotaFlag, "4000000000")) }
	for name, c := range map[string]struct {
		arrange func(*machine)
		want    string
	}{
		"nothing": {func(*machine) {}, ""},
		"flags in another order": {func(m *machine) {
			m.edit(kubeadm.APIServer, setFlag("kubelet-certificate-authority", pki.CACert))
			m.Put(kubeadm.Scheduler.Manifest(), "# mine\n"+m.Get(kubeadm.Scheduler.Manifest()))
		}, ""},
		"a member that joined": {func(m *machine) {
			m.edit(kubeadm.Etcd, setFlag("initial-cluster", "a=there,me=here"))
			m.edit(kubeadm.Etcd, setFlag("initial-cluster-state", "existing"))
		}, ""},
		"a quota that a restore raised": {func(m *machine) { raiseQuota(m); m.ok(os.Truncate(m.Path(etcd.DatabasePath), 2e9)) }, ""},
		"a newer etcd":                  {func(m *machine) { m.edit(kubeadm.Etcd, setImage("registry.k8s.io/etcd:3.5.32-0")) }, ""},
		"another version in the spec":   {func(m *machine) { m.config.Spec.Kubernetes.Version = "1.34.3" }, ""},
		"a kubeadm of another patch":    {func(m *machine) { m.install(kubeadmPath, "1.33.0") }, ""},
		"a trust store that has gone": {func(m *machine) {
			m.edit(kubeadm.APIServer, func(p manifest) manifest {
				p.pod.Spec.Volumes = append(p.pod.Spec.Volumes, corev1.Volume{Name: "etc-ca-certificates"})
				return p
			})
		}, ""},
		"a patch of an earlier spec": {func(m *machine) { m.Put(node.PatchDir+"/etcd-nodeboot-000+strategic.yaml", "spec: {hostname: a}") }, ""},

		"a new flag":                {func(m *machine) { m.configure(newAPIFlag) }, "restart kube-apiserver: add --a-secret\n"},
		"a hand edit":               {func(m *machine) { m.edit(kubeadm.Scheduler, setFlag("v", "9")) }, "restart kube-scheduler: remove --v\n"},
		"a quota that isn't needed": {raiseQuota, "restart etcd: remove --quota-backend-bytes\n"},
		"one image edited by hand": {func(m *machine) { m.edit(kubeadm.APIServer, setImage("registry.k8s.io/kube-apiserver:v1.33.1")) },
			"restart kube-apiserver: its image becomes registry.k8s.io/kube-apiserver:v1.33.4\n"},
		"a repeated flag in another order": {func(m *machine) {
			m.edit(kubeadm.APIServer, func(p manifest) manifest { slices.Sort(p.container().Command); return p })
		}, "restart kube-apiserver: change --issuer\n"},
		"a missing manifest": {func(m *machine) { m.ok(m.Remove(kubeadm.Scheduler.Manifest())) }, "restart kube-scheduler: its manifest is missing or damaged\n"},
		"a patch": {func(m *machine) {
			m.config.Spec.Kubernetes.Patches = []spec.PodPatch{{Target: "etcd", Patch: "spec: {hostname: hunter2}"}}
		}, "restart etcd: its volumes, environment or other settings differ\n"},
		"the user's own patch": {func(m *machine) { m.Put(node.PatchDir+"/etcd.yaml", "spec: {hostname: a}") }, "restart etcd: its volumes, environment or other settings differ\n"},
		"a floor for etcd":     {func(m *machine) { m.config.Versions.Etcd = "3.5.32" }, "restart etcd: its image becomes registry.k8s.io/etcd:3.5.32-0\n"},
		"a pinned etcd": {func(m *machine) {
			m.config.Versions.Etcd = "3.5.32"
			m.configure(issuers + "\netcd: {local: {imageTag: 3.5.21-0}}")
		}, "restart etcd: its image becomes registry.k8s.io/etcd:3.5.21-0\n"},
		"a kubeadm of the next minor": {func(m *machine) { m.install(kubeadmPath, "1.34.3") },
			"the static pods are not compared with the spec: the installed kubeadm is 1.34.3, and can't write static pods of 1.33.4"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			if name != "a new flag" {
				m.ok(m.configure(issuers).fix())
			}
			c.arrange(m)
			if got := m.restartAgent().drift(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestCheckRendersOnceAndLeavesNothing(t *testing.T) {
	m := newMachine(t).configure(newAPIFlag)
	before, renders := m.Get(kubeadm.APIServer.Manifest()), m.renders
	for range 3 {
		if changes := must(m.check()).Changes; len(changes) != 1 || changes[0].Restarts != "kube-apiserver" || strings.Contains(fmt.Sprint(changes), "hunter2") {
			t.Errorf("got %+v", changes)
		}
	}
	for _, entry := range must(m.ReadDir(host.RunDir)) {
		if strings.HasPrefix(entry.Name(), "static-pods") {
			t.Errorf("%s is left", entry.Name())
		}
	}
	if m.renders-renders != 2 || m.Get(kubeadm.APIServer.Manifest()) != before {
		t.Errorf("kubeadm ran %d times, or the manifest has changed", m.renders-renders)
	}
}

func TestSwapRestartsOnlyWhatDiffersAndIsPermitted(t *testing.T) {
	m := newMachine(t).configure(newAPIFlag + newEtcdFlag)
	m.edit(kubeadm.Etcd, setFlag("initial-cluster-state", "existing"))
	m.ok(m.turn("etcd").fix())
	m.requireEvents(allRestart)
	if drift := m.drift(); drift != "restart kube-apiserver: add --a-secret\n" || must(readManifest(m, kubeadm.Etcd)).flag("initial-cluster-state") != "existing" {
		t.Errorf("got %q, with\n%s", drift, m.Get(kubeadm.Etcd.Manifest()))
	}
	m.ok(m.turn().fix())
	m.requireEvents(apiRestarts)
	m.edit(kubeadm.ControllerManager, setFlag("v", "9"))
	m.ok(m.fix())
	m.requireEvents("stop kube-controller-manager start")
	m.requireSettled()
}

func TestAnAPIServerLeavesTheBalancerFirstIfAnotherCanServe(t *testing.T) {
	delayed := func(m *machine) *machine {
		m.edit(kubeadm.APIServer, setFlag("shutdown-delay-duration", "30s"))
		return m.turn()
	}
	m := delayed(newMachine(t).withPeers())
	m.ok(m.fix())
	m.requireEvents("leave-30s " + apiRestarts)

	m.edit(kubeadm.Scheduler, setFlag("v", "9"))
	m.ok(m.fix())
	m.requireEvents("stop kube-scheduler start")

	m = delayed(newMachine(t))
	m.ok(m.fix())
	m.requireEvents(apiRestarts)

	m = delayed(newMachine(t).withPeers())
	delete(m.runs, kubeadm.APIServer)
	m.ok(m.fix())
	m.requireEvents(apiRestarts)
}

func TestStaticPodsRestartOnceForAKubeletOfAnotherMinor(t *testing.T) {
	m := newMachine(t).withPeers()
	began := time.Now()
	restartKubelet := func(turn state.Turn) error {
		m.ok(state.Turns{Turn: turn}.Write(m.Records()))
		restart := engine.Fix(engine.OnMachine(func(ctx context.Context, _ *host.Machine) error { return m.Units.Start(ctx, kubelet.Unit) }), "restart")
		restart.Changes[0].Restarts = revision.Kubelet
		return m.keeper.BeforeKubelet(m.View(), restart).Apply.Run(t.Context(), m.Machine)
	}
	m.ok(restartKubelet(state.Turn{Stage: revision.Applying}))
	m.requireEvents("start")

	newMinor := state.Turn{Stage: revision.Applying, Restarts: revision.StaticPods()}
	if m.down = append(m.down, address(2)); restartKubelet(newMinor) == nil {
		t.Error("etcd may stop while another member is down")
	}
	m.requireEvents("")
	m.down = nil
	m.ok(restartKubelet(newMinor))
	m.ok(m.keeper.RestartAll(t.Context(), m.Machine, began))
	m.requireEvents(allRestart)

	m.ok(m.keeper.RestartAll(t.Context(), m.Machine, time.Now()))
	m.requireEvents(allRestart)
}

func TestNewNamesAreIssuedUnderTheSameKey(t *testing.T) {
	m := newMachine(t)
	m.config.Spec.Kubernetes.Endpoint, m.config.Spec.Kubernetes.CertSANs = "api.test:6443", []string{"10.9.9.9"}
	m.configure("etcd: {local: {peerCertSANs: [peer.test]}}")
	if drift := m.drift(); drift != "restart etcd: etcd/peer.crt gains peer.test\nrestart kube-apiserver: add --shutdown-delay-duration, add --shutdown-watch-termination-grace-period; apiserver.crt gains 10.9.9.9, api.test\n" {
		t.Errorf("got %q", drift)
	}
	m.ok(m.fix())
	m.requireSettled()
	cert := must(pki.ReadCert(m, apiServerCert))
	m.ok(errors.Join(pki.Verify(m), cert.VerifyHostname("api.test"), cert.VerifyHostname("10.9.9.9"), cert.VerifyHostname("10.96.0.1")))
	m.config.Spec.Kubernetes.CertSANs = nil
	if drift := m.drift(); drift != "restart kube-apiserver: apiserver.crt loses 10.9.9.9\n" {
		t.Errorf("got %q", drift)
	}
}

func TestPodRestartsForAFileThatItsFlagNames(t *testing.T) {
	m := newMachine(t)
	m.config.Profile.Files = []spec.File{{Path: "/etc/audit/policy.yaml"}, {Path: "/etc/audit/notes"}}
	write := func(name string, age time.Duration) {
		m.Put(name, name)
		m.ok(os.Chtimes(m.Path(name), time.Time{}, time.Now().Add(-age)))
	}
	write("/etc/audit/policy.yaml", time.Hour)
	m.ok(m.configure("apiServer: {extraArgs: [{name: audit-policy-file, value: /in/policy.yaml}], extraVolumes: [{name: a, hostPath: /etc/audit, mountPath: /in}]}").fix())
	write("/etc/audit/notes", 0)
	m.requireSettled()
	write("/etc/audit/policy.yaml", 0)
	if drift := m.drift(); drift != "restart kube-apiserver: /etc/audit/policy.yaml has changed since it started\n" {
		t.Errorf("got %q", drift)
	}
	m.ok(m.fix())
	m.requireSettled()
}

func TestNothingStopsForAChangeThatCannotWork(t *testing.T) {
	for want, c := range map[string]struct {
		arrange func(*machine)
		fails   bool
	}{
		"pull image":           {func(m *machine) { m.pullErr = errors.New("pull image: not found") }, false},
		"member b at 10.0.0.2": {func(m *machine) { m.down = append(m.down, address(2)) }, false},
		"is joining":           {func(m *machine) { m.members[2].Learner = true }, false},
		"could not parse":      {func(m *machine) { m.Put(node.PatchDir+"/etcd.yaml", "[") }, true},
	} {
		t.Run(want, func(t *testing.T) {
			m := newMachine(t).withPeers().configure(newAPIFlag + newEtcdFlag).turn()
			c.arrange(m)
			if err := m.fix(); err == nil || !strings.Contains(err.Error(), want) || fault.Failed(err) != c.fails {
				t.Errorf("got %v", err)
			}
			m.requireEvents("")
		})
	}
}

func TestEtcdThatIsDownIsCorrectedWhateverTheOthersDo(t *testing.T) {
	m := newMachine(t).withPeers()
	m.ok(m.configure("etcd: {local: {extraArgs: [{name: bad, value: x}]}}").turn().fix())
	m.down = append(m.down, address(2))
	m.ok(m.configure("").fix())
	m.requireSettled()
}

func TestSoleEtcdCrossesAMinorLast(t *testing.T) {
	m := newMachine(t).upgrade()
	m.ok(m.fix())
	m.requireEvents(apiRestarts)
	m.down = append(m.down, address(1))
	if err := m.fix(); err == nil || InstalledEtcd(m) != "3.5.24" {
		t.Errorf("an etcd that doesn't answer went to %s: %v", InstalledEtcd(m), err)
	}
	m.down = nil
	m.ok(m.fix())
	m.requireEvents(allRestart)
	m.requireSettled()

	m = newMachine(t).configure(badAPIFlag).upgrade()
	m.ok(m.fix())
	if err := m.fix(); err == nil || !strings.Contains(err.Error(), "unknown flag") || InstalledEtcd(m) != "3.5.24" {
		t.Errorf("with a broken API server, etcd went to %s: %v", InstalledEtcd(m), err)
	}

	m = newMachine(t).withPeers().upgrade()
	m.ok(m.fix())
	m.requireEvents(allRestart)
}

func TestSecondCrashFailsOnlyWhileItsNeedsAreReady(t *testing.T) {
	m := newMachine(t).configure(badAPIFlag).turn()
	m.ok(m.fix())
	m.restartAgent()
	expect := func(text string, fails bool) {
		t.Helper()
		if _, err := m.check(); err == nil || !strings.HasPrefix(err.Error(), text) || fault.Failed(err) != fails {
			t.Fatalf("got %v, want %q and failed: %t", err, text, fails)
		}
	}
	expect("kube-apiserver exits", false)
	expect("kube-apiserver exits", false)
	delete(m.runs, kubeadm.Etcd)
	expect("etcd exits", false)
	m.runKubelet()
	expect("kube-apiserver exits", false)
	m.runKubelet()
	expect("kube-apiserver exits: unknown flag: --bad", true)
}

func TestUpgradeAndGoingBackSurviveAKillAnywhere(t *testing.T) {
	for killAt := 1; killAt <= 12; killAt++ {
		t.Run(fmt.Sprint(killAt), func(t *testing.T) {
			m := newMachine(t).withPeers()
			saved := m.save()
			m.config.Spec.Kubernetes.CertSANs = []string{"new.test"}
			m.upgrade().killAt = killAt
			killed := false
			retry := func(do func() error) {
				if err := do(); errors.Is(err, errKilled) {
					killed = true
					m.ok(m.restartAgent().Units.Start(t.Context(), kubelet.Unit)) // as the step kubelet does
					m.ok(do())
				} else {
					m.ok(err)
				}
			}
			retry(m.fix)
			m.requireSettled()
			retry(func() error { return m.keeper.PutBack(t.Context(), m.Machine, saved) })
			m.install(kubeadmPath, "1.33.4")
			m.config.Spec.Kubernetes.CertSANs, m.config.Versions.Kubernetes = nil, ""
			if m.restartAgent().requireSettled(); !killed || InstalledEtcd(m) != "3.5.24" {
				t.Errorf("killed: %t, with etcd %s", killed, InstalledEtcd(m))
			}
		})
	}
}

func TestPutBackKeepsAnEtcdWhoseDataHasMovedOn(t *testing.T) {
	for answers, events := range map[bool]string{
		true:  apiRestarts,
		false: allRestart,
	} {
		m := newMachine(t)
		saved := m.save()
		m.ok(errors.Join(m.upgrade().fix(), m.fix()))
		if m.events = nil; !answers {
			m.down = append(m.down, address(1))
		}
		m.ok(m.keeper.PutBack(t.Context(), m.Machine, saved))
		m.requireEvents(events)
		if InstalledEtcd(m) != "3.6.5" || m.Get(kubeadm.APIServer.Manifest()) != string(saved[kubeadm.APIServer.Manifest()]) {
			t.Errorf("etcd is %s, and the API server\n%s", InstalledEtcd(m), m.Get(kubeadm.APIServer.Manifest()))
		}
	}
}

func TestPutBackKeepsTheNewEtcdOfTheLastMemberToGetIt(t *testing.T) {
	for peers, want := range map[string]string{"3.5.32": "3.5.", "3.6.5": "3.6."} {
		m := newMachine(t).withPeers()
		saved := m.save()
		m.ok(m.upgrade().fix())
		m.setClusterVersion("3.5.0")
		m.peersEtcd = peers
		if m.ok(m.keeper.PutBack(t.Context(), m.Machine, saved)); !strings.HasPrefix(InstalledEtcd(m), want) {
			t.Errorf("beside members at %s, etcd is %s", peers, InstalledEtcd(m))
		}
	}
}

func TestEtcdTakesARaftSnapshotBeforeEachMinorVersion(t *testing.T) {
	m := newMachine(t).withPeers()
	for _, step := range []struct {
		etcd     string
		advanced int
	}{{"3.5.32", 0}, {"3.6.5", 10_001}, {"3.6.11", 10_001}, {"3.7.0", 20_002}, {"3.7.1", 20_002}} {
		m.config.Versions.Etcd = step.etcd
		if m.ok(m.turn().fix()); InstalledEtcd(m) != step.etcd || m.advanced != step.advanced {
			t.Errorf("etcd is %s after %d entries, want %+v", InstalledEtcd(m), m.advanced, step)
		}
	}
}

func TestPutBackDoesNotCostTheQuorum(t *testing.T) {
	m := newMachine(t).withPeers()
	saved := m.save()
	m.ok(m.configure(badAPIFlag + newEtcdFlag).turn().fix())
	m.events, m.down = nil, append(m.down, address(3))
	if err := m.keeper.PutBack(t.Context(), m.Machine, saved); err == nil || fault.Failed(err) {
		t.Errorf("got %v", err)
	}
	m.requireEvents(apiRestarts)
	m.down = nil
	for _, events := range []string{allRestart, ""} {
		m.ok(m.keeper.PutBack(t.Context(), m.Machine, saved))
		m.requireEvents(events)
	}
	m.configure("").requireSettled()
}

func TestPreviewUsesAKubeadmThatIsNotInstalled(t *testing.T) {
	m := newMachine(t)
	m.install("/store/kubeadm", "1.34.3")
	m.config.Versions.Etcd = "3.6.11"
	m.config.Spec.Kubernetes.Patches = []spec.PodPatch{{Target: "etcd", Patch: "spec: {initContainers: [{image: 'mine:1'}]}"}}
	preview := must(PreviewWith(t.Context(), m.View(), m.config, "/store/kubeadm"))
	const want = "mine:1 etcd:3.6.11-0 kube-apiserver:v1.34.3 kube-controller-manager:v1.34.3 kube-proxy:v1.34.3 kube-scheduler:v1.34.3 pause:3.10"
	if got := strings.ReplaceAll(strings.Join(preview.Images, " "), "registry.k8s.io/", ""); got != want || preview.Etcd != "3.6.11" {
		t.Errorf("got %+v", preview)
	}
}

func TestKubeadmsErrorDoesNotQuoteThePatch(t *testing.T) {
	const end = "\n: missing value\nTo see the stack trace of this error execute with --v=5 or higher"
	for said, want := range map[string]string{
		"error: error execution phase etcd/local: could not apply:\n[{\"value\":\"hunter2\"}]" + end: "error execution phase etcd/local: could not apply: missing value",
		"the end of a long patch: hunter2\n" + end:                                                   "missing value",
		"unknown feature gate\n  Wrong":                                                              "unknown feature gate Wrong",
	} {
		if got := withoutPatch(said); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
