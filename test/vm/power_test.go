//go:build vm

package vm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// newVolatileGuest returns a guest whose power can be cut. Its root disk is on virtio, because QEMU's
// NVMe device ignores the flag FUA, by which ext4 commits its journal, and so would lose synced writes.
func newVolatileGuest(t *testing.T, role string) *guest {
	t.Helper()
	s := debian12(t).sizedFor(role)
	s.initrd = filepath.Join(filepath.Dir(s.disk), "initrd")
	g := newGuest(t, s)
	g.volatile = true
	return g
}

// startWriteCache serves the root disk's overlay on a socket, and returns QEMU's end of it.
//
// Killing QEMU loses the guest's page cache, but not what the guest has sent to its disk and not yet
// flushed. nbdkit's cache filter keeps those writes from the file until a flush, and nbdkit ends with
// the socket. The fua filter below it spares this machine's own disk the flushes.
func (g *guest) startWriteCache(t *testing.T) *os.File {
	t.Helper()
	lab.Install(t, "nbdkit", "nbdkit")
	// A file can't grow through NBD.
	run(t, "truncate", "--size=10G", g.file("root.qcow2"))
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	server := os.NewFile(uintptr(ends[0]), "server")
	defer func() { _ = server.Close() }()
	nbdkit := exec.Command("nbdkit", "--single", "--filter=cache", "--filter=fua", "file", g.file("root.qcow2"),
		"cache=writeback", "cache-min-block-size=4096", "fuamode=discard")
	nbdkit.Stdin, nbdkit.Stdout = server, server
	if err := nbdkit.Start(); err != nil {
		t.Fatal(err)
	}
	g.cacheEnded = make(chan error, 1)
	go func(ended chan<- error) { ended <- nbdkit.Wait() }(g.cacheEnded)
	return os.NewFile(uintptr(ends[1]), "client")
}

// cutPower kills the QEMU of a volatile guest, and boots it again.
func (g *guest) cutPower(t *testing.T) {
	t.Helper()
	pid, err := os.ReadFile(g.file("pid"))
	if err != nil {
		t.Fatal(err)
	}
	// The ID is that in the launcher's namespace.
	kill := slices.Concat(g.launcher, []string{"sh", "-c", `kill -KILL "$0"`, strings.TrimSpace(string(pid))})
	run(t, kill[0], kill[1:]...)
	g.awaitEnd(t)
	<-g.cacheEnded
	g.start(t)
	g.awaitBoot(t)
}

func TestAPowerCutLosesExactlyWhatWasNotSynced(t *testing.T) {
	g := newVolatileGuest(t, "worker")
	g.start(t)
	g.awaitBoot(t)

	g.shell(t, "echo kept >/synced; sync /synced /; echo lost >/unsynced")
	g.cutPower(t)
	g.expect(t, "a synced file and an unsynced one", "cat /synced /unsynced 2>/dev/null || true", "kept")

	// These writes bypass the page cache. ext4 doesn't use its first two sectors, and while it is
	// frozen nothing else flushes the disk.
	const sectors = `dd if=/dev/vda bs=512 count=2 iflag=direct status=none | tr -d '\0' | xargs`
	g.shell(t, `sector() { echo "$2" | dd of=/dev/vda bs=512 seek="$1" conv=sync oflag=direct status=none; }
		fsfreeze --freeze /
		sector 0 flushed; sector 1 old; sync /dev/vda; sector 1 unflushed`)
	g.expect(t, "the disk before the cut", sectors, "flushed unflushed")
	g.cutPower(t)
	g.expect(t, "the disk after the cut", sectors, "flushed old")
}

// containerd records an image as unpacked before its files are on disk, unless it is told to sync them.
// Nothing would pull such an image again.
func TestAnImageSurvivesAPowerCutAfterItsPull(t *testing.T) {
	g := newVolatileGuest(t, "worker")
	g.attach(t, lab.Up(t, "name: vm\n"), "worker")
	g.start(t)
	g.awaitBoot(t)
	g.provision(t)
	g.await(t, "the lab's registry", exists("/etc/containerd/certs.d/_default/hosts.toml"))
	g.awaitSteps(t, "containerd")
	g.shell(t, "systemctl disable --no-reload --now nodeboot.service; sync; crictl --timeout=2m pull "+testImage)
	g.cutPower(t)
	g.expect(t, "a container of the image", "systemctl start containerd; ctr --namespace=k8s.io run --rm "+testImage+" test sh -c 'echo whole'", "whole")
}
