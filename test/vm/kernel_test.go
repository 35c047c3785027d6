//go:build vm

package vm

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// The last two settings exist only once their modules are loaded.
const spec = `name: vm
argocd: {enabled: false}
profiles:
  control-plane: {role: control-plane}
  worker:
    role: worker
    modules: [ip_vs, nf_conntrack]
    sysctls:
      vm.max_map_count: "262144"
      fs.inotify.max_user_instances: "1024"
      net.ipv4.vs.expire_nodest_conn: "1"
      net.netfilter.nf_conntrack_buckets: "32768"
`

// swapFile adds swap by a unit of its own to the device that the guest has in its fstab.
const swapFile = `fallocate --length 16M /swapfile
chmod 600 /swapfile
mkswap /swapfile
printf '[Swap]\nWhat=/swapfile\n[Install]\nWantedBy=swap.target\n' >/etc/systemd/system/swapfile.swap
systemctl enable --now swapfile.swap`

// facts are what a script prints before the agent has run, and ever after.
var facts = []struct{ what, script, before, after string }{
	{"swap areas", "tail -n +2 /proc/swaps | wc -l", "2", "0"},
	// The baked image loads the first two by itself.
	{"modules", `awk '/^(br_netfilter|overlay|ip_vs|nf_conntrack) /{print $1}' /proc/modules | sort | xargs`,
		"br_netfilter overlay", "br_netfilter ip_vs nf_conntrack overlay"},
	{"global sysctls", "sysctl -n vm.max_map_count fs.inotify.max_user_instances | xargs", "65530 128", "262144 1024"},
	{"modules' sysctls", "sysctl -en net.ipv4.vs.expire_nodest_conn net.netfilter.nf_conntrack_buckets | xargs", "", "1 32768"},
	{"Kubernetes' sysctls", "sysctl -n net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables | xargs", "0 1", "1 1"},
	{"cgroups", "stat --file-system --format=%T /sys/fs/cgroup", "cgroup2fs", "cgroup2fs"},
}

func TestKernelSettingsHoldAcrossAReboot(t *testing.T) {
	began := time.Now()
	reached := func(what string) { t.Logf("%3.0f s: %s", time.Since(began).Seconds(), what) }
	l := lab.Up(t, spec)
	g := boot(t, l, debian12(t), "worker")
	reached("booted")

	g.shell(t, swapFile)
	for _, fact := range facts {
		g.expect(t, fact.what+" before the agent", fact.script, fact.before)
	}
	expectSettled := func(when string) {
		for _, fact := range facts {
			g.expect(t, fact.what+" "+when, fact.script, fact.after)
		}
	}

	g.provision(t)
	g.awaitSteps(t, "swap", "modules", "sysctls", "containerd", "kubelet")
	expectSettled("after the agent")
	reached("the agent has set the kernel up")

	// A running agent would mend whatever the boot got wrong, and so hide it.
	g.shell(t, "systemctl disable --no-reload --now nodeboot.service")
	g.reboot(t)
	g.expect(t, "the agent after the reboot", "systemctl is-active nodeboot.service || true", "inactive")
	expectSettled("after the reboot")
	g.expect(t, "failed units", "systemctl --failed --no-legend", "")
	reached("rebooted")

	// Only a kubelet that runs pods shows that it and containerd agree on cgroup v2.
	l.WaitReady(t, l.Launch(t, "control-plane"))
	g.shell(t, "systemctl start nodeboot.service")
	l.WaitReady(t, l.Node(t, "worker-1"))
	g.shell(t, `grep '^0::/kubepods.slice/.*/cri-containerd-.*\.scope$' "/proc/$(pgrep --oldest --exact pause)/cgroup"`)
	expectSettled("on a Ready node")
	reached("Ready")
}

func (g *guest) expect(t *testing.T, what, script, want string) {
	t.Helper()
	if got := g.shell(t, script); got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (g *guest) awaitSteps(t *testing.T, names ...string) {
	t.Helper()
	lab.Within(t, patience, "the agent's steps", func() error {
		steps, err := g.steps()
		for _, name := range names {
			if err == nil && steps[name].State != engine.Done {
				return fmt.Errorf("%s is %q: %+v", name, steps[name].State, steps[name].Error)
			}
		}
		return err
	})
}

// steps reads this boot's checkpoint, since starting agent status costs an emulated CPU seconds.
func (g *guest) steps() (map[string]engine.Status, error) {
	text, err := g.try("cat " + checkpoint.LivePath)
	if err != nil {
		return nil, err
	}
	var record checkpoint.Record
	steps := map[string]engine.Status{}
	err = json.Unmarshal([]byte(text), &record)
	for _, step := range record.Steps {
		steps[step.Name] = step
	}
	return steps, err
}
