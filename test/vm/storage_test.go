//go:build vm

package vm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const (
	storageSpec = `name: vm
argocd: {enabled: false}
profiles:
  control-plane: {}
  worker:
    files: [{path: /data/from-spec, content: written}]
    disks:
      instanceStore: true
      volumes:
        - {device: /dev/sdf, path: /data, filesystem: xfs}
        - {device: /dev/sdg, path: "/srv/old 'data' 100%"}
`
	partitionedVolume = "        - {device: /dev/sdh, path: /srv/partitioned}\n"
	oldData           = `"/srv/old 'data' 100%"`
)

// disguise gives QEMU's controllers the models of EC2's, by their serial numbers, early in each boot.
// It also unplugs the one that /etc/detached names, until the PCI bus is scanned again.
const disguise = `cat >/usr/local/sbin/disguise <<'END'
#!/bin/bash
echo 'Amazon Elastic Block Store' >/run/model-vol
echo 'Amazon EC2 NVMe Instance Storage' >/run/model-AWS
udevadm settle
for controller in /sys/class/nvme/*; do
  read -r serial <"$controller/serial"
  if grep -qsx "$serial" /etc/detached; then
    echo 1 >"$controller/device/remove"
  elif [ "$serial" != root ] && grep -q QEMU "$controller/model"; then
    mount --bind "/run/model-${serial:0:3}" "$controller/model"
  fi
done
END
chmod +x /usr/local/sbin/disguise
cat >/etc/systemd/system/disguise.service <<'END'
[Unit]
DefaultDependencies=no
After=systemd-udev-trigger.service
Before=sysinit.target
[Service]
Type=oneshot
ExecStart=/usr/local/sbin/disguise
[Install]
WantedBy=sysinit.target
END
systemctl enable --no-reload disguise.service
disguise`

// makeDisks runs on this machine, on files. The new volume is encrypted, so it reads as noise.
const makeDisks = `cd "$0"
truncate --size=2G store-a store-b
echo 'rows of a database' | dd of=store-b bs=1M seek=1 conv=notrunc status=none
head --bytes=320M /dev/urandom >new
mkdir content && echo old >content/file && mke2fs -q -t ext4 -d content old 32M
truncate --size=32M partitioned && echo ',' | sfdisk --quiet partitioned
sha256sum partitioned >sum`

// inUse is what a script prints while the node's disks are in use.
var inUse = []struct{ what, script, want string }{
	{"the array", "cat /sys/block/md*/md/{level,raid_disks} | xargs", "raid0 2"},
	{"the node's data", "df --output=source /var/lib/{containerd,kubelet} /var/log/pods | grep -c /dev/md", "3"},
	{"the kubelet's keys", "stat --format=%d / /var/lib/kubelet/pki | uniq | wc -l", "1"},
	{"the propagation of pods' mounts", "findmnt --noheadings --output PROPAGATION /var/lib/kubelet", "shared"},
	{"the new volume", "findmnt --noheadings --output FSTYPE /data; cat /data/from-spec", "xfs\nwritten"},
	{"the old volume", "cat " + oldData + "/file", "old"},
	// A worker never pulls this image.
	{"a baked image", "ctr --namespace k8s.io images check --quiet | grep -o kube-scheduler | uniq", "kube-scheduler"},
}

func TestDisksThroughARebootAndAStop(t *testing.T) {
	began := time.Now()
	reached := func(what string) { t.Logf("%3.0f s: %s", time.Since(began).Seconds(), what) }
	lab.Install(t, "mke2fs", "e2fsprogs")
	lab.Install(t, "sfdisk", "fdisk")
	dir := t.TempDir()
	run(t, "sh", "-ec", makeDisks, dir)
	file := func(name string) string { return filepath.Join(dir, name) }

	l := lab.Up(t, storageSpec+partitionedVolume)
	g := boot(t, l, debian12(t), "worker",
		nvme{file("store-a"), "AWS1", ""},
		nvme{file("new"), "vol0000000000000000f", "/dev/sdf=vol-0000000000000000f,encrypted"},
		nvme{file("old"), "vol00000000000000001", "/dev/sdg=vol-00000000000000001"},
		nvme{file("partitioned"), "vol00000000000000002", "/dev/sdh=vol-00000000000000002"},
		nvme{file("store-b"), "AWS2", ""})
	expectInUse := func(when string) {
		t.Helper()
		for _, fact := range inUse {
			g.expect(t, fact.what+" "+when, fact.script, fact.want)
		}
		reached("disks in use " + when)
	}
	g.shell(t, disguise)
	g.provision(t)
	g.awaitDisks(t, engine.Failed, "the instance store /dev/nvme5n1 holds data of no known format", "holds a partition table (dos)")
	g.expect(t, "the instance store's data", "head --bytes=2M /dev/nvme5n1 | tr -d '\\0'", "rows of a database")
	reached("refused two devices that hold data")

	l.Publish(t, storageSpec)
	g.shell(t, "blkdiscard --zeroout --length 2M /dev/nvme5n1; systemctl reload nodeboot.service")
	g.awaitSteps(t, "disks", "containerd")
	reached("formatted, and copied the images")
	l.WaitReady(t, l.Launch(t, "control-plane"))
	worker := l.Node(t, "worker-1")
	g.awaitReady(t, l, worker)
	expectInUse("at the first boot")
	size := resource.MustParse(g.shell(t, "df --output=size /var/lib/containerd | tail -1 | xargs") + "Ki")
	l.WaitKubectl(t, size.String(), "get", "node", worker.PrivateDNS, "--output", "jsonpath={.status.capacity.ephemeral-storage}")
	const key, scratch = "sha256sum </var/lib/kubelet/pki/kubelet-client-current.pem", "find /var/lib/kubelet -maxdepth 1 -name scratch | wc -l"
	firstKey := g.shell(t, key)

	// The devices come back under other names, and one is missing. A running agent would hide what the boot gets wrong.
	g.shell(t, "touch /var/lib/kubelet/scratch; echo vol00000000000000001 >/etc/detached; systemctl disable --no-reload nodeboot.service")
	slices.Reverse(g.disks)
	g.reboot(t)
	g.expect(t, "the system without a volume", "systemctl is-system-running --wait || true", "degraded")
	g.expect(t, "the services without it", "systemctl show --value --property=ActiveState containerd kubelet | xargs", "inactive inactive")
	g.shell(t, "journalctl --boot --unit=containerd | grep -i assert; journalctl --boot --unit=kubelet | grep -i assert")
	g.shell(t, "systemctl start nodeboot.service")
	g.awaitDisks(t, engine.Waiting, "vol-00000000000000001, the volume for /srv/old 'data' 100%, has not appeared")
	g.shell(t, `rm /etc/detached; echo 1 >/sys/bus/pci/rescan; until grep -qs vol00000000000000001 /sys/block/*/device/serial; do sleep 1; done; disguise`)
	g.awaitSteps(t, "disks", "containerd", "kubelet")
	expectInUse("after a reboot, and a late volume")
	g.expect(t, "a file on instance store after a reboot", scratch, "1")

	g.restart(t, "poweroff", func() {
		run(t, "sh", "-ec", `cd "$0"; rm store-?; truncate --size=2G store-a store-b`, dir)
		g.disks[0].serial, g.disks[4].serial = "AWS3", "AWS4"
	})
	g.awaitReady(t, l, worker)
	g.expect(t, "the agent after a stop", "systemctl is-active nodeboot.service || true", "inactive")
	expectInUse("after a stop")
	g.expect(t, "a file on instance store after a stop", scratch, "0")
	g.expect(t, "the kubelet's key", key, firstKey)
	g.expect(t, "failed units", "systemctl --failed --no-legend", "")

	g.shell(t, "agent reset --yes")
	g.expect(t, "the data after a reset", "cat /data/from-spec "+oldData+"/file", "writtenold")
	g.expect(t, "the key after a reset", "ls /var/lib/kubelet/pki", "set-aside")
	run(t, "sh", "-ec", `cd "$0"; sha256sum --check sum`, dir)
	reached("reset")
}

// awaitDisks waits for the step disks to be in a state, with an error that has the phrases.
func (g *guest) awaitDisks(t *testing.T, state engine.State, phrases ...string) {
	t.Helper()
	lab.Within(t, patience, "the step disks", func() error {
		steps, err := g.steps()
		if step := steps["disks"]; err == nil && (step.State != state || step.Error == nil ||
			slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(step.Error.Message, phrase) })) {
			return fmt.Errorf("it is %q: %+v", step.State, step.Error)
		}
		return err
	})
}

// awaitReady waits for the kubelet of this boot to report that its Node is Ready.
func (g *guest) awaitReady(t *testing.T, l *lab.Lab, node *lab.Node) {
	t.Helper()
	want := g.shell(t, "cat /proc/sys/kernel/random/boot_id") + " True"
	lab.Within(t, 2*patience, "the Node to be Ready", func() error {
		got, err := l.TryKubectl("get", "node", node.PrivateDNS, "--output", `jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`)
		if err == nil && strings.TrimSpace(got) != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}
