//go:build vm

package vm

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// patience allows for an emulated CPU on a busy machine.
const patience = 2 * lab.Patience

// archiveDevice is where the guest finds what lab attach wrote.
const archiveDevice = "/dev/disk/by-id/virtio-archive"

// report is what explains most failures in the guest.
const report = `set +e
agent status
journalctl --quiet --no-pager --no-hostname --lines=40 --unit=nodeboot --unit=nodeboot-disks
journalctl --quiet --no-pager --no-hostname --lines=20 --unit=kubelet --unit=containerd | cut -c1-300
systemctl --failed --no-legend
ip -brief address
lsblk`

// guest is a virtual machine, reached by the shell on its second serial port.
type guest struct {
	system
	dir string
	// disks are the NVMe devices beside the root disk, in the order in which the next boot finds them.
	disks []nvme
	// launcher is the command that runs QEMU, if any, and devices are more of QEMU's arguments.
	launcher, devices []string
	// volatile gives the root disk a write cache that is lost with QEMU.
	volatile   bool
	cacheEnded chan error

	// bootTime is how long the first boot took, which tells how fast this machine runs the guest.
	bootTime time.Duration
	started  time.Time

	requests io.Writer
	replies  *os.File
	lines    *bufio.Reader
}

// nvme is a disk with a file behind it. EC2 lists it if it has a volume, in the form of lab attach.
type nvme struct{ file, serial, volume string }

// boot starts a guest of the profile, and waits for its shell. It has no agent and no address yet.
func boot(t *testing.T, l *lab.Lab, s system, profile string, disks ...nvme) *guest {
	t.Helper()
	g := newGuest(t, s, disks...)
	g.attach(t, l, profile)
	g.start(t)
	g.awaitBoot(t)
	return g
}

// newGuest returns a guest that is off and has no network. Its root disk is an overlay of the system's.
func newGuest(t *testing.T, s system, disks ...nvme) *guest {
	t.Helper()
	lab.Install(t, s.qemu, s.qemuPackage)
	lab.Install(t, "qemu-img", "qemu-utils")
	g := &guest{system: s, dir: t.TempDir(), disks: disks}
	run(t, "truncate", "--size=64M", g.file("swap"))
	run(t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", s.disk, g.file("root.qcow2"))
	return g
}

func (g *guest) file(name string) string { return filepath.Join(g.dir, name) }

// attach makes the guest an instance of the profile, on the lab's bridge. The flags are those of lab attach.
func (g *guest) attach(t *testing.T, l *lab.Lab, profile string, flags ...string) {
	t.Helper()
	attach := append([]string{"attach", profile, g.file("archive")}, flags...)
	for _, d := range g.disks {
		if d.volume != "" {
			attach = append(attach, "--volume", d.volume)
		}
	}
	mac := strings.TrimSpace(l.Run(t, attach...))
	tap := "tap" + strings.ReplaceAll(mac, ":", "")
	l.Run(t, "run", "--", "sh", "-ec", `ip tuntap add "$0" mode tap; ip link set "$0" mtu 9001 master vpc up`, tap)
	// Under lab run, QEMU is in the lab's namespaces, and ends with it.
	g.launcher = []string{labProgram(t), "run", "--"}
	g.devices = append(g.devices,
		"-drive", "if=none,id=archive,format=raw,readonly=on,file=archive", "-device", "virtio-blk-pci,drive=archive,serial=archive",
		"-netdev", "tap,id=vpc,script=no,downscript=no,ifname="+tap, "-device", "virtio-net-pci,netdev=vpc,romfile=,mac="+mac)
}

// explain logs what the guest can tell of a failure.
func (g *guest) explain(t *testing.T) {
	console, _ := os.ReadFile(g.file("console"))
	t.Logf("the end of the console:\n%s", console[max(0, len(console)-8000):])
	out, err := g.try(report)
	t.Log(out, err)
}

// start powers the guest on.
func (g *guest) start(t *testing.T) {
	t.Helper()
	root, device, inherited := "cache=unsafe,file=root.qcow2", "nvme", []*os.File{}
	if g.volatile {
		socket := g.startWriteCache(t)
		defer func() { _ = socket.Close() }()
		root, device, inherited = "cache=writeback,file.driver=nbd,file.server.type=fd,file.server.str=3", "virtio-blk-pci", []*os.File{socket}
	}
	args := slices.Concat(g.launcher, g.command("exec /sbin/init"), []string{"-pidfile", "pid",
		"-drive", "if=none,id=root,format=qcow2," + root, "-device", device + ",drive=root,serial=root",
		"-drive", "if=none,id=swap,format=raw,file=swap", "-device", "virtio-blk-pci,drive=swap,serial=swap",
	}, g.devices)
	qemu := exec.Command(args[0], args[1:]...)
	for _, d := range g.disks {
		qemu.Args = append(qemu.Args, "-drive", "if=none,format=raw,cache=unsafe,id="+d.serial+",file="+d.file, "-device", "nvme,drive="+d.serial+",serial="+d.serial)
	}
	replies, output, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	t.Cleanup(func() {
		if t.Failed() && g.replies == replies {
			g.explain(t)
		}
		if qemu.Process != nil {
			_ = qemu.Process.Kill()
		}
		_ = replies.Close()
	})
	qemu.Dir, qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = g.dir, output, os.Stderr, inherited
	// QEMU spends much of its time in hash tables, which this puts on huge pages.
	qemu.Env = append(os.Environ(), "GLIBC_TUNABLES=glibc.malloc.hugetlb=1")
	requests, err := qemu.StdinPipe()
	if err == nil {
		err = qemu.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = qemu.Wait() }() // an early end fails a read
	g.started = time.Now()
	g.requests, g.replies, g.lines = requests, replies, bufio.NewReader(replies)
}

func (g *guest) readLine(limit time.Duration) (string, error) {
	if err := g.replies.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return "", err
	}
	line, err := g.lines.ReadString('\n')
	return strings.TrimSpace(line), err
}

func (g *guest) awaitBoot(t *testing.T) {
	t.Helper()
	for {
		line, err := g.readLine(patience)
		if err != nil {
			t.Fatalf("wait for the guest to boot: %v", err)
		}
		if strings.HasSuffix(line, "booted") {
			g.bootTime = cmp.Or(g.bootTime, time.Since(g.started))
			return
		}
	}
}

// awaitEnd waits until QEMU has exited.
func (g *guest) awaitEnd(t *testing.T) {
	t.Helper()
	for {
		if _, err := g.readLine(patience); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatalf("wait for the guest to go off: %v", err)
		}
	}
}

// try runs a bash script as root, and returns all that it printed.
func (g *guest) try(script string) (string, error) {
	return g.tryWithin(patience, script)
}

// tryWithin is try with its own limit. After that the script runs on, and the shell is of no more use in this boot.
func (g *guest) tryWithin(limit time.Duration, script string) (string, error) {
	// The shell may be older than the file that points programs at the lab's IMDS and AWS.
	script = "if [ -s /etc/environment ]; then set -a; . /etc/environment; set +a; fi\n" + script
	if _, err := fmt.Fprintln(g.requests, base64.StdEncoding.EncodeToString([]byte(script))); err != nil {
		return "", err
	}
	line, err := g.readLine(limit)
	if err != nil {
		return "", err
	}
	code, encoded, _ := strings.Cut(line, " ")
	out, err := base64.StdEncoding.DecodeString(encoded)
	if err == nil && code != "0" {
		err = fmt.Errorf("exit status %s: %s", code, out)
	}
	return string(out), err
}

func (g *guest) shell(t *testing.T, script string) string {
	t.Helper()
	out, err := g.try(script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return out
}

// provision runs the script that Vagrant runs.
func (g *guest) provision(t *testing.T) {
	t.Helper()
	script, err := os.ReadFile("../vagrant/provision.sh")
	if err != nil {
		t.Fatal(err)
	}
	g.shell(t, "sh -c \"$(cat <<'END'\n"+string(script)+"END\n)\" provision.sh "+archiveDevice)
}

// reboot has the guest reset its own machine. QEMU then exits and is started again, as a reset
// within one QEMU was seen to stall for minutes.
func (g *guest) reboot(t *testing.T) {
	t.Helper()
	g.restart(t, "reboot", func() {})
}

// restart runs a verb of systemctl that ends QEMU, calls whileOff, and boots the guest again.
func (g *guest) restart(t *testing.T, verb string, whileOff func()) {
	t.Helper()
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := g.shell(t, bootID)
	// The shell may not live to reply.
	if _, err := fmt.Fprintln(g.requests, base64.StdEncoding.EncodeToString([]byte("systemctl "+verb))); err != nil {
		t.Fatal(err)
	}
	g.awaitEnd(t)
	whileOff()
	g.start(t)
	g.awaitBoot(t)
	if g.shell(t, bootID) == before {
		t.Fatal("the kernel has not restarted")
	}
}
