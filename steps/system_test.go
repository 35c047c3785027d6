package steps

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// systemNode returns a worker of the given spec, on an empty machine.
func systemNode(t *testing.T, text string) (*Node, *hosttest.Host) {
	t.Helper()
	cluster, err := spec.Parse("spec", []byte("name: test\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	profile, err := cluster.Profile("worker")
	if err != nil {
		t.Fatal(err)
	}
	h := hosttest.New(t)
	return &Node{Spec: cluster, Profile: profile, Name: "worker-a", View: h.View()}, h
}

// packagedPrograms gives a machine what a package manager would.
func packagedPrograms(h *hosttest.Host, kubernetes, containerd string) {
	for name, version := range map[string]string{"kubeadm": kubernetes, "kubelet": kubernetes, "kubectl": kubernetes, "containerd": containerd} {
		h.Put("/usr/bin/"+name, "")
		h.Handle(h.Path("/usr/bin/"+name), func(c host.Command) (string, error) {
			if c.Args[0] == "config" {
				return "registry.k8s.io/pause:9.9\n", nil
			}
			return name + " " + version, nil
		})
	}
	for _, p := range artifact.Accessories() {
		h.Put(p.Path, "")
	}
}

func TestProgramsAreReplacedOnlyBeforeANodeJoins(t *testing.T) {
	const older = "kubernetes: {version: 1.33.4}"
	for name, c := range map[string]struct {
		spec, containerd string
		joined           bool
		install          []string
		warning          string
	}{
		"matching versions are left alone": {spec: "kubernetes: {version: 1.35.1}", containerd: "1.7.24~ds1"},
		"the image decides by default":     {containerd: "v2.0.5"},
		"the spec decides for a new node":  {spec: older, containerd: "1.6.20", install: []string{"kubeadm", "kubelet", "kubectl", "containerd"}},
		"an upgrade is never undone":       {spec: older, containerd: "1.6.20", joined: true, warning: "runs Kubernetes v1.35.1 and the spec says v1.33.4"},
	} {
		t.Run(name, func(t *testing.T) {
			n, h := systemNode(t, c.spec)
			packagedPrograms(h, "v1.35.1", c.containerd)
			if c.joined {
				h.Put("/etc/kubernetes/kubelet.conf", "")
			}
			missing, _, err := n.missingPrograms(t.Context(), h)
			if err != nil || !slices.EqualFunc(missing, c.install, func(p artifact.Program, name string) bool { return p.Name() == name }) {
				t.Errorf("would install %v, %v", missing, err)
			}
			finding, err := binaries(n).Check(t.Context(), h)
			if err != nil || !strings.Contains(finding.Warning, c.warning) || (finding.Warning == "") != (c.warning == "") {
				t.Errorf("warned %q, %v", finding.Warning, err)
			}
		})
	}
}

func TestPauseImageIsTheInstalledKubeadms(t *testing.T) {
	n, h := systemNode(t, "kubernetes: {imageRepository: registry.example/k8s}")
	packagedPrograms(h, "v1.35.1", "v2.3.7")
	_, service, _, err := n.renderRuntime(t.Context(), h)
	if err != nil || !strings.Contains(string(service.Files[0].Data), "sandbox = 'registry.example/k8s/pause:9.9'") {
		t.Errorf("got %v, %v", service.Files, err)
	}
}

func TestCommandsRunInOrderAndOnlyWhileTheirChecksFail(t *testing.T) {
	n, h := systemNode(t, `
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
	step := commandsBefore(n)
	if finding, err := step.Check(t.Context(), h); err != nil || len(finding.Changes) != 3 || len(made) != 1 {
		t.Fatalf("found %v, made %q, %v", finding, made, err)
	}
	if err := step.Apply(t.Context(), h.Machine); !fault.Failed(err) || !strings.Contains(err.Error(), "idle ran, and its check still fails") {
		t.Errorf("got %v", err)
	}
	made = append(made, "idle")
	if err := step.Apply(t.Context(), h.Machine); err != nil || !slices.Equal(made, []string{"done", "first; $(x)", "nothing", "idle", "last"}) {
		t.Errorf("made %q, %v", made, err)
	}
}

func TestFailingPackageOrCommandHoldsUpOnlyAFirstJoin(t *testing.T) {
	n, h := systemNode(t, "")
	for _, joined := range []bool{false, true} {
		if joined {
			h.Put(join.MarkPath, `{"format": 1, "stage": "joined"}`)
		}
		held := map[string]bool{"files": true, "packages": true, "commands-before": true}
		for _, step := range []engine.Step{modules(n), containerRuntime(n), images(n), kubeletService(n)} {
			held[step.Name] = held[step.Name] || slices.ContainsFunc(step.Needs, func(need string) bool { return held[need] })
		}
		if held["kubelet"] == joined {
			t.Errorf("joined: %t; held up: %v", joined, held)
		}
	}
}

func TestUsersFileMayNotBeOneOfTheAgents(t *testing.T) {
	n, h := systemNode(t, "")
	for name, refused := range map[string]bool{"/etc/containerd/config.toml": true, "/etc/hosts": true, "/etc/motd": false} {
		n.Profile.Files = []spec.File{{Path: name, Mode: 0o644}}
		if _, err := files(n).Check(t.Context(), h); fault.Failed(err) != refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestNewProxyOwesARunningKubeletARestart(t *testing.T) {
	n, h := systemNode(t, "defaults: {proxy: {https: 'http://user:hunter2@proxy:3128'}}")
	h.SetUnit("kubelet.service", host.UnitState{Load: "loaded", Active: "active", File: "enabled"})
	finding, err := kubeletProxy(n).Check(t.Context(), h)
	if err != nil || !slices.ContainsFunc(finding.Changes, func(c host.Change) bool { return c.Disruptive }) {
		t.Errorf("found %v, %v", finding, err)
	}
	if slices.ContainsFunc(finding.Changes, func(c host.Change) bool { return strings.Contains(c.Diff, "hunter2") }) {
		t.Error("the plan shows the proxy's password")
	}
}

func TestBakeRefusesANodeAndSealsAnyOtherMachine(t *testing.T) {
	n, h := systemNode(t, "")
	list, err := Bake(n.Spec, h)
	if err = errors.Join(err, engine.Validate(list)); err != nil {
		t.Fatal(err)
	}
	h.Put("/etc/machine-id", "0123")
	h.Put(path.Join(host.StateDir, "checkpoint.json"), "{}")
	h.Handle("sync", func(host.Command) (string, error) { return "", nil })
	err = Seal(t.Context(), h.Machine)
	if left, _ := h.ReadDir(host.StateDir); err != nil || len(left) > 0 || h.Get("/etc/machine-id") != "" {
		t.Errorf("left %v and ID %q: %v", left, h.Get("/etc/machine-id"), err)
	}

	h.Put("/etc/kubernetes/kubelet.conf", "")
	if _, err := Bake(n.Spec, h); !fault.Failed(err) {
		t.Errorf("on a node, got %v", err)
	}
}
