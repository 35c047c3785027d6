package steps

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/imds/imdstest"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// worker returns a worker of the given spec, on an empty machine.
func worker(t *testing.T, text string) (*Env, *hosttest.Host) { return newEnv(t, "worker", text) }

func newEnv(t *testing.T, profileName, text string) (*Env, *hosttest.Host) {
	t.Helper()
	cluster, err := spec.Parse("spec", []byte("name: test\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	profile, err := cluster.Profile(profileName)
	if err != nil {
		t.Fatal(err)
	}
	config, err := node.Sample(cluster, profile)
	if err != nil {
		t.Fatal(err)
	}
	h := hosttest.New(t)
	e := &Env{Config: config, View: h.View(), Records: h.Records(), Kube: kubetest.New(t).Client, Join: config.Joiner()}
	e.Join.Rendezvous = join.InSSM(nil, e.ControlPlane(), rendezvous.Candidate{})
	return e, h
}

// install gives a machine kubeadm, and a version of containerd.
func install(h *hosttest.Host, containerd string) {
	for name, version := range map[string]string{"kubeadm": "v1.35.1", "containerd": containerd} {
		h.Put("/usr/bin/"+name, "")
		h.Handle(h.Path("/usr/bin/"+name), func(c host.Command) (string, error) {
			if c.Args[0] == "config" {
				return "registry.k8s.io/pause:9.9\n", nil
			}
			return name + " " + version, nil
		})
	}
}

func TestListsCanRunAndOnlyTheseStepsAreDuties(t *testing.T) {
	for profile, want := range map[string]string{
		"worker":        "join registered kubeconfig certificates leaving ended-pods",
		"control-plane": "control-plane registered kubeconfig certificates leaving ended-pods etcd-data records join-data shared-certs node-identity nodes members after-restore",
	} {
		e, h := newEnv(t, profile, "")
		lists := [][]engine.Step{Node(e), Bake(e.Spec, h)}
		if e.ControlPlane() {
			lists = append(lists, Steward(e, rollout.Following{}))
		}
		var duties []string
		for _, list := range lists {
			if err := engine.Validate(list); err != nil {
				t.Errorf("%s: %v", profile, err)
			}
			for _, step := range list {
				if step.Mode == engine.Duty {
					duties = append(duties, step.Name)
				}
			}
		}
		if got := strings.Join(duties, " "); got != want {
			t.Errorf("%s has the duties %s", profile, got)
		}
	}
}

func TestOnlyAChangeToTheCommandsCancelsARunningOne(t *testing.T) {
	const hanging = "commands: [{name: a, run: [sleep, '7200'], check: ['false']}]"
	input := func(defaults string) string {
		e, _ := worker(t, "defaults: {"+defaults+"}")
		return commandsBefore(e).Input
	}
	if input(hanging) == input("") || input(hanging) != input(hanging+", timezone: UTC") {
		t.Error("the step's input does not follow its commands alone")
	}
}

func TestWarmPoolHoldsBackOnlyAnInstanceThatIsInNoCluster(t *testing.T) {
	e, h := worker(t, "")
	metadata := imdstest.New(t, imdstest.Sample())
	metadata.Set("autoscaling/target-lifecycle-state", "Warmed:Stopped")
	e.IMDS = metadata.Client()
	if _, err := inService(e).Check(t.Context(), h); err == nil || !strings.Contains(err.Error(), "warm pool") {
		t.Errorf("got %v", err)
	}
	h.Put(kubeadm.KubeletConf, "")
	if _, err := inService(e).Check(t.Context(), h); err != nil {
		t.Errorf("on a node: %v", err)
	}
}

func TestAdoptedNodeKeepsItsKubelet(t *testing.T) {
	e, h := worker(t, "")
	e.Adopted = true
	for _, step := range []engine.Step{guard(e), stopPods(e), endedPods(e), kubeletService(e)} {
		if finding, err := step.Check(t.Context(), h); err != nil || len(finding.Changes) > 0 {
			t.Errorf("%s: got %+v, %v", step.Name, finding, err)
		}
	}
}

func TestContainerdIsSetUpForTheInstalledPrograms(t *testing.T) {
	e, h := worker(t, "kubernetes: {imageRepository: registry.example/k8s}")
	install(h, "v2.3.7")
	finding, err := containerRuntime(e).Check(t.Context(), h)
	if err = enginetest.Apply(t, h.Machine, finding, err); err != nil || !strings.Contains(h.Get(containerd.ConfigFile), "sandbox = 'registry.example/k8s/pause:9.9'") {
		t.Errorf("got %v, after %q", err, enginetest.Summaries(finding))
	}
}

func TestUnsupportedContainerdIsOnlyAWarningOnAnAdoptedNode(t *testing.T) {
	e, h := worker(t, "")
	install(h, "v1.4.0")
	for _, e.Adopted = range []bool{false, true} {
		finding, err := containerRuntime(e).Check(t.Context(), h)
		if (err == nil) != e.Adopted || (finding.Warning != "") != e.Adopted || len(finding.Changes) > 0 {
			t.Errorf("adopted: %t; got %+v, %v", e.Adopted, finding, err)
		}
	}
}

func TestCommandsRunInOrderAndOnlyWhileTheirChecksFail(t *testing.T) {
	e, h := worker(t, `
defaults:
  commands:
    - {name: done, run: [make, done], check: [has, done]}
    - {name: first, run: [make, "first; $(x)"], check: [has, "first; $(x)"]}
    - {name: later, run: [make, later], check: [has, later], when: after-join}
    - {name: idle, run: [make, nothing], check: [has, idle]}
    - {name: last, run: [make, last], check: [has, last]}`)
	made := []string{"done"}
	h.Handle("make", func(c host.Command) (string, error) { made = append(made, c.Args...); return "", nil })
	h.Handle("has", func(c host.Command) (string, error) {
		if !slices.Contains(made, c.Args[0]) {
			return "", errors.New("exit status 1")
		}
		return "", nil
	})
	step := commandsBefore(e)
	if finding, err := step.Check(t.Context(), h); err != nil || len(finding.Changes) != 3 || len(made) != 1 {
		t.Fatalf("found %v, made %q, %v", finding, made, err)
	}
	if err := enginetest.Fix(t, h.Machine, step.Check); !fault.Failed(err) || !strings.Contains(err.Error(), "idle ran, and its check still fails") {
		t.Errorf("got %v", err)
	}
	made = append(made, "idle")
	if err := enginetest.Fix(t, h.Machine, step.Check); err != nil || !slices.Equal(made, []string{"done", "first; $(x)", "nothing", "idle", "last"}) {
		t.Errorf("made %q, %v", made, err)
	}
}

func TestFailingPackageOrCommandHoldsUpOnlyAFirstJoin(t *testing.T) {
	e, h := worker(t, "")
	for _, joined := range []bool{false, true} {
		if joined {
			h.Put(state.JoinPath, `{"format": 1, "stage": "joined"}`)
		}
		held := map[string]bool{"files": true, "packages": true, "commands-before": true}
		for _, step := range []engine.Step{modules(e), containerRuntime(e), images(e), kubeletService(e)} {
			held[step.Name] = held[step.Name] || slices.ContainsFunc(step.Needs, func(need string) bool { return held[need] })
		}
		if held["kubelet"] == joined {
			t.Errorf("joined: %t; held up: %v", joined, held)
		}
	}
}

func TestUsersFileMayNotBeOneOfTheAgents(t *testing.T) {
	e, h := worker(t, "")
	for name, refused := range map[string]bool{"/etc/containerd/config.toml": true, "/etc/hosts": true, "/etc/motd": false} {
		e.Profile.Files = []spec.File{{Path: name, Mode: 0o644}}
		if _, err := files(e).Check(t.Context(), h); fault.Failed(err) != refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestNewProxyOwesARunningKubeletARestart(t *testing.T) {
	e, h := worker(t, "defaults: {proxy: {https: 'http://user:hunter2@proxy:3128'}}")
	h.SetUnit("kubelet.service", host.UnitState{Load: "loaded", Active: "active", File: "enabled"})
	finding, err := kubeletProxy(e).Check(t.Context(), h)
	if err != nil || !slices.ContainsFunc(finding.Changes, host.Change.Disruptive) {
		t.Errorf("found %v, %v", finding, err)
	}
	if slices.ContainsFunc(finding.Changes, func(c host.Change) bool { return strings.Contains(c.Diff, "hunter2") }) {
		t.Error("the plan shows the proxy's password")
	}
}

const withSecrets = `defaults:
  files: [{path: /etc/token, content: {ssm: /token}}, {path: /etc/containerd/conf.d/a.toml, content: "version = 3"}]
  containerd: {mirrors: {docker.io: [{url: "https://m.example", username: me, password: {ssm: /token}}]}}`

func TestFilesAndMirrorsWaitForTheirSecretsAndNeverShowThem(t *testing.T) {
	e, h := worker(t, withSecrets)
	install(h, "v2.3.7")
	account := awstest.New()
	e.Store = rendezvous.New(&account.Parameters, "/nodeboot/test")
	for _, step := range []engine.Step{files(e), containerRuntime(e)} {
		_ = enginetest.Fix(t, h.Machine, step.Check)
		if _, err := step.Check(t.Context(), h); fault.Failed(err) || !strings.Contains(fmt.Sprint(err), "SSM has no parameter /token") {
			t.Errorf("%s: got %v", step.Name, err)
		}
	}
	account.Parameters.Set("/token", "hunter2")
	for _, step := range []engine.Step{files(e), containerRuntime(e)} {
		finding, err := step.Check(t.Context(), h)
		if err = enginetest.Apply(t, h.Machine, finding, err); err != nil || !strings.Contains(finding.Changes[0].Diff, "content hidden") {
			t.Errorf("%s: found %v, %v", step.Name, finding.Changes, err)
		}
	}
	if h.Get("/etc/token") != "hunter2" || !strings.Contains(h.Get(containerd.MirrorDir+"/docker.io/hosts.toml"), "Basic bWU6aHVudGVyMg==") {
		t.Error("the secret is not in its files")
	}
}

func TestChangedDropInRestartsContainerd(t *testing.T) {
	e, h := worker(t, "")
	install(h, "v2.3.7")
	if err := enginetest.Fix(t, h.Machine, containerRuntime(e).Check); err != nil {
		t.Fatal(err)
	}
	e.Profile.Files = []spec.File{{Path: "/etc/containerd/conf.d/a.toml"}}
	finding, err := containerRuntime(e).Check(t.Context(), h)
	if want := []string{"create /etc/containerd/conf.d/a.toml", "restart containerd.service"}; err != nil || !slices.Equal(enginetest.Summaries(finding), want) {
		t.Errorf("found %v, %v", finding.Changes, err)
	}
}

func TestBakeLeavesSecretsForTheBoot(t *testing.T) {
	e, h := worker(t, withSecrets)
	install(h, "v2.3.7")
	for _, step := range Bake(e.Spec, h) {
		if step.Name == "files" || step.Name == "containerd" {
			if err := enginetest.Fix(t, h.Machine, step.Check); err != nil {
				t.Errorf("%s: %v", step.Name, err)
			}
		}
	}
	if h.Exists("/etc/token") || strings.Contains(h.Get(containerd.MirrorDir+"/docker.io/hosts.toml"), "m.example") || !h.Exists("/etc/containerd/conf.d/a.toml") {
		t.Error("the image has what needs a secret, or lacks what doesn't")
	}
}
