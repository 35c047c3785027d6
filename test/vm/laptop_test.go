//go:build vm

package vm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// demoLimit allows for three nodes, Argo CD and moto on an emulated CPU.
const demoLimit = 3 * time.Hour

// slowClock tells the kernel that its CPU runs at 20 GHz, so its time passes about seven times too slowly. The
// demo's programs then meet their usual deadlines. Only a guest that talks to no other machine can do that.
const slowClock = "tsc_early_khz=20000000"

// moveIn gives the guest the checkout and the cache at their paths on this machine. Nodes share
// containerd's files by hard links, so those come from the guest's own disk, which has the same.
const moveIn = `checkout=%q cache=%q containerd=%q
systemctl stop containerd.service
modprobe --remove br_netfilter # the baked image loads it, and a laptop doesn't
modprobe virtiofs
mkdir -p /host "$checkout" "$cache/parts" "$containerd" "$containerd/../upper"
mount -t virtiofs host /host
mount -t overlay overlay -o lowerdir=/usr:/host/tools/usr /usr
mount --bind /host/checkout "$checkout"
mount --bind /host/cache/parts "$cache/parts"
mount --bind "/host/cache/${containerd#"$cache"}/../upper" "$containerd/../upper"
mv --no-target-directory /var/lib/containerd "$containerd"`

// laptop is a guest with systemd and only cgroup v2, which has no network and runs a lab of its own.
type laptop struct {
	*guest
	// prelude goes to the checkout, with this machine's settings for the lab.
	prelude string
}

func bootLaptop(t *testing.T) laptop {
	t.Helper()
	s, baked, checkout := debian12(t), bakedImage(t), lab.Checkout(t)
	s.memory = "8G"
	if s.accelerated() {
		s.cpus = 4
	} else {
		s.kernelArgs = slowClock
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	g := newGuest(t, s)
	g.share(t, checkout, filepath.Join(cache, "nodeboot"), baked.Layers[len(baked.Layers)-1])
	g.start(t)
	g.awaitBoot(t)
	g.expect(t, "the hierarchies", "findmnt --noheadings --output FSTYPE --types cgroup,cgroup2", "cgroup2")
	g.shell(t, fmt.Sprintf(moveIn, checkout, filepath.Join(cache, "nodeboot"), baked.Containerd))
	prelude := fmt.Sprintf("cd %q; export HOME=/root XDG_CACHE_HOME=%q", checkout, cache)
	for _, setting := range os.Environ() {
		if strings.HasPrefix(setting, "LAB_") {
			prelude += fmt.Sprintf(" %q", setting)
		}
	}
	return laptop{g, prelude + "\n"}
}

// share runs laptop.sh until the test ends, and gives the guest its directory under the tag host.
func (g *guest) share(t *testing.T, checkout, cache, rootFS string) {
	t.Helper()
	// It was a part of QEMU until 8.0.
	virtiofsd := "/usr/lib/qemu/virtiofsd"
	if _, err := os.Stat(virtiofsd); err != nil {
		virtiofsd = "/usr/libexec/virtiofsd"
		lab.Install(t, virtiofsd, "virtiofsd")
	}
	server := exec.Command("unshare", "--mount", "./laptop.sh", g.dir, checkout, cache, rootFS, virtiofsd)
	server.Stderr = os.Stderr
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	lab.Within(t, patience, "virtiofsd", func() error {
		_, err := os.Stat(g.file("socket"))
		return err
	})
	g.devices = slices.Concat(g.devices, []string{
		"-object", "memory-backend-memfd,id=memory,share=on,size=" + g.memory, "-machine", "memory-backend=memory",
		"-chardev", "socket,id=host,path=socket", "-device", "vhost-user-fs-pci,chardev=host,tag=host"})
}

func (l laptop) run(t *testing.T, limit time.Duration, script string) string {
	t.Helper()
	began := time.Now()
	out, err := l.tryWithin(limit, l.prelude+script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	t.Logf("%s (%.0f s)\n%s", script, time.Since(began).Seconds(), out)
	return out
}

func (l laptop) takeLabDown(t *testing.T) {
	t.Helper()
	l.run(t, patience, "bin/lab down")
	l.expect(t, "the lab's cgroups", "find /sys/fs/cgroup -maxdepth 1 -name 'nodeboot-*'", "")
}

// A systemd host hands down only the controllers that its own units use, and takes back others at a reload.
func TestALabNodeHasItsControllersOnCgroupV2(t *testing.T) {
	l := bootLaptop(t)
	l.run(t, patience, "bin/lab up; bin/lab launch - --name bare --no-agent; systemctl daemon-reload")
	l.run(t, patience, `bin/lab exec bare -- sh -ec '
		until [ -S /run/systemd/private ]; do sleep 1; done
		test -e /proc/sys/net/bridge
		for controller in cpu cpuset memory pids; do grep -w $controller /sys/fs/cgroup/cgroup.controllers; done
		systemd-run --quiet --unit=limited --property=DefaultDependencies=no --property=CPUQuota=50% sleep 600
		grep -x "50000 100000" /sys/fs/cgroup/system.slice/limited.service/cpu.max'`)
	l.takeLabDown(t)
}

func TestTheDemoOnCgroupV2(t *testing.T) {
	l := bootLaptop(t)
	// The guest has no Go, and finds everything built.
	out := l.run(t, demoLimit+patience, "make --assume-old=lab demo TIMEOUT="+demoLimit.String())
	if !strings.Contains(out, "The cluster was ready") {
		t.Error("the demo doesn't say that the cluster is ready")
	}
	l.run(t, patience, `grep '^0::/nodeboot-lab-.*/kubepods.slice/' "/proc/$(pgrep --exact etcd)/cgroup"`)
	l.takeLabDown(t)
}
