package kubelet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func settings() Settings { return Settings{NodeName: "a", Address: netip.MustParseAddr("10.0.0.5")} }

func TestLabelsThatWouldMakeTheKubeletExitAreLeftToTheSteward(t *testing.T) {
	s := settings()
	s.Labels = map[string]string{
		"node-role.kubernetes.io/api": "", "node-restriction.kubernetes.io/pci": "true", "k8s.io/x": "y",
		"topology.kubernetes.io/zone": "z", "node.kubernetes.io/pool": "p", "tier": "web", "notk8s.io/a": "b",
	}
	files, err := s.Registration()
	want := "NODE_LABELS=node.kubernetes.io/pool=p,notk8s.io/a=b,tier=web,topology.kubernetes.io/zone=z\n"
	if err != nil || string(files[0].Data) != want {
		t.Errorf("got %q, %v", files[0].Data, err)
	}
	s.Labels["tier"] = "web\nLD_PRELOAD=x"
	if _, err := s.Registration(); err == nil {
		t.Error("a label added a line")
	}
}

func TestCgroupV1IsRefusedIfTheKubeletWould(t *testing.T) {
	allowed := []host.File{{Path: ConfigDir + "/50-own.conf", Data: []byte("failCgroupV1: false")}}
	for name, c := range map[string]struct {
		cgroup, kubelet, flag string
		files                 []host.File
		refused               bool
	}{
		"cgroup v1":            {cgroup: "memory/tasks", kubelet: "v1.35.0", refused: true},
		"cgroup v2":            {cgroup: "cgroup.controllers", kubelet: "v1.36.8"},
		"an older kubelet":     {cgroup: "memory/tasks", kubelet: "v1.34.3"},
		"allowed by a file":    {cgroup: "memory/tasks", kubelet: "v1.36.8", files: allowed},
		"allowed by a flag":    {cgroup: "memory/tasks", kubelet: "v1.36.8", flag: "false"},
		"a flag over the file": {cgroup: "memory/tasks", kubelet: "v1.36.8", files: allowed, flag: "true", refused: true},
	} {
		h, s := hosttest.New(t), settings()
		h.Put("/sys/fs/cgroup/"+c.cgroup, "")
		h.Put("/usr/bin/kubelet", "")
		h.Handle(h.Path("/usr/bin/kubelet"), func(host.Command) (string, error) { return "Kubernetes " + c.kubelet, nil })
		s.Flags = map[string]string{"fail-cgroupv1": c.flag}
		if err := s.checkCgroups(t.Context(), h, c.files); (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "needs cgroup v2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFlagValuesStayText(t *testing.T) {
	s := settings()
	s.Flags = map[string]string{"x": "a b\"%h$HOME\\\nExecStartPre=/bin/true"}
	if got, want := string(s.dropIn()), `  --x=a\x20b\x22%%h$$HOME\x5c\x0aExecStartPre=/bin/true`+"\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

func TestOnlySettingsDisruptARunningKubelet(t *testing.T) {
	h, s := hosttest.New(t), settings()
	disrupts := func() bool {
		service, err := s.Service()
		if err != nil {
			t.Fatal(err)
		}
		finding, err := service.Check(t.Context(), h)
		changes := finding.Changes
		if err == nil {
			err = finding.Apply.Run(t.Context(), h.Machine)
		}
		if err != nil {
			t.Fatal(err)
		}
		return slices.ContainsFunc(changes, host.Change.Disruptive)
	}
	if disrupts() {
		t.Error("the first start is disruptive")
	}
	s.Labels, s.Taints = map[string]string{"a": "b"}, []corev1.Taint{{Key: "a", Effect: corev1.TaintEffectNoSchedule}}
	h.Put(kubeadm.KubeletConfigFile, "rewritten by kubeadm upgrade")
	if disrupts() || h.Get(kubeadm.KubeletConfigFile) != "rewritten by kubeadm upgrade" {
		t.Error("labels, taints or an upgrade count as drift")
	}
	s.Extra = map[string]any{"maxPods": 50}
	if !disrupts() {
		t.Error("a new setting needs no restart")
	}
}

func TestExitIsReportedInTheKubeletsOwnWords(t *testing.T) {
	const noise = "\nkubelet.service: Main process exited, code=exited, status=1/FAILURE\nkubelet.service: Failed with result 'exit-code'.\n"
	for journal, want := range map[string]string{
		`E1225 10:00:00.1 7 run.go:72] "command failed" err="old"` + "\n" +
			`E1225 10:00:02.1 9 run.go:72] "command failed" err="failed to parse \"x\""` + "\n" +
			`E1225 10:00:02.2 9 reflector.go:1] "Failed to watch" err="refused"`: `failed to parse "x"`,
		"Error: unknown flag: --nope\nUsage:\n  kubelet [flags]":         "unknown flag: --nope",
		"F1225 10:00:00.1 7 server.go:1] no cgroups":                     "no cgroups",
		"kubelet.service: Failed to locate executable kubelet: not here": "Failed to locate executable kubelet: not here",
	} {
		if got := lastError(journal + noise); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKubeletThatIsUpBetweenExitsStaysSuspect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hosttest.New(t)
		h.Handle("journalctl", func(host.Command) (string, error) { return "Error: bad flag\n", nil })
		var monitor Monitor
		for _, state := range []host.UnitState{{Active: "activating", Sub: "auto-restart"}, {Active: "active", Sub: "running"}} {
			h.SetUnit(Unit, state)
			if err := monitor.Check(t.Context(), h); err == nil || err.Error() != "the kubelet exits: bad flag" {
				t.Errorf("%s: got %v", state.Sub, err)
			}
		}
		time.Sleep(settling)
		if err := monitor.Check(t.Context(), h); err != nil {
			t.Errorf("after it stayed up: %v", err)
		}
	})
}

func TestMachineFacts(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/proc/cpuinfo", "processor\t: 0\nmodel name\t: a processor\n\nprocessor\t: 1\n")
	h.Put("/proc/meminfo", "MemTotal:        1949696 kB\nMemFree: 1 kB\n")
	if cpus, memory, err := size(h); cpus != 2 || memory != 1904 || err != nil {
		t.Errorf("got %d CPUs, %d MiB, %v", cpus, memory, err)
	}
	h.Put("/etc/resolv.conf", "nameserver 127.0.0.53\n")
	if got := resolvConf(h); got != "/run/systemd/resolve/resolv.conf" {
		t.Errorf("pods would get the loopback stub from %s", got)
	}
}
