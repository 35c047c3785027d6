//go:build vm

package vm

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

//go:embed stock-tree.sh
var stockTreeScript string

//go:embed use-dnf.sh
var useDNFScript string

// Neoverse N1 is the core of AWS's Graviton2.
var arm64 = hardware{
	arch: "arm64", qemu: "qemu-system-aarch64", qemuPackage: "qemu-system-arm", machine: "virt,gic-version=3", cpu: "neoverse-n1",
	console: "ttyAMA0", shell: "ttyS0", shellDevice: "pci-serial",
}

// cloudPackages are those of Debian's image for EC2 that bear on a node, without cloud-init and netplan.
var cloudPackages = strings.Fields(`systemd-sysv udev dbus libpam-systemd systemd-resolved libnss-resolve libnss-myhostname
	systemd-timesyncd linux-sysctl-defaults apparmor iproute2 kmod procps e2fsprogs netbase tzdata`)

// apparmor.service compiles a hundred profiles for desktop programs. containerd loads its own without it.
const stockKernelArgs = "systemd.mask=apparmor.service systemd.mask=apt-daily.timer systemd.mask=apt-daily-upgrade.timer"

// debian13 is a stock system with more packages. It has nothing of nodeboot or Kubernetes.
func debian13(t *testing.T, h hardware, more ...string) system {
	t.Helper()
	return stock(t, "debian-13", h, slices.Concat([]string{"iptables"}, cloudPackages, more), "")
}

// debian13WithDNF stands in for Amazon Linux. Like its small instances, it swaps to zram.
func debian13WithDNF(t *testing.T) system {
	t.Helper()
	return stock(t, "debian-13-dnf", amd64, append([]string{"dnf", "rpm", "createrepo-c", "systemd-zram-generator"}, cloudPackages...), useDNFScript)
}

// stock returns Debian 13 with the packages, after a script has run in it.
func stock(t *testing.T, name string, h hardware, packages []string, script string) system {
	t.Helper()
	in := func(dir string) system {
		return system{hardware: h, kernel: filepath.Join(dir, "vmlinuz"), disk: filepath.Join(dir, "disk.img"), kernelArgs: stockKernelArgs, cpus: 1}
	}
	inputs := append([]string{stockTreeScript, shellScript, script}, packages...)
	return in(cachedPart(t, name+"-"+h.arch, inputs, func(dir string) {
		lab.Install(t, "mke2fs", "e2fsprogs")
		lab.Install(t, "depmod", "kmod")
		lab.Install(t, "dpkg-scanpackages", "dpkg-dev")
		run(t, "./stock-tree.sh", append([]string{dir, "trixie", h.arch}, packages...)...)
		s, root, native := in(dir), filepath.Join(dir, "root"), h.arch == runtime.GOARCH
		if err := os.WriteFile(filepath.Join(root, "finish"), []byte("/install\n"+script+"\nrm /finish\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		if native {
			run(t, "unshare", "--mount", "--pid", "--net", "--uts", "--fork", "sh", "-ec", finishInChroot, root)
		}
		run(t, "mke2fs", "-q", "-t", "ext4", "-d", root, s.disk, "8G")
		run(t, "rm", "--recursive", root)
		if !native {
			finishInGuest(t, s)
		}
	}))
}

const finishInChroot = `cd "$0"
mount -t proc proc proc
mount -t tmpfs tmpfs dev
cp --archive /dev/null /dev/zero /dev/urandom dev
chroot . /bin/bash -e /finish`

// finishInGuest runs /finish as the first process of a boot, whose end makes QEMU exit.
func finishInGuest(t *testing.T, s system) {
	t.Helper()
	lab.Install(t, s.qemu, s.qemuPackage)
	const finished = "the system is installed"
	s.kernelArgs = "devtmpfs.mount=1 panic=-1"
	script := "[ -e /proc/self ] || mount -t proc proc /proc; bash -e /finish && sync && echo " + finished + "; sleep 1"
	args := slices.Concat(s.command(script), []string{"-drive", "if=none,id=root,format=raw,cache=unsafe,file=" + s.disk, "-device", "nvme,drive=root,serial=root"})
	ctx, cancel := context.WithTimeout(t.Context(), 10*patience)
	defer cancel()
	qemu := exec.CommandContext(ctx, args[0], args[1:]...)
	qemu.Dir = t.TempDir()
	out, err := qemu.CombinedOutput()
	console, _ := os.ReadFile(filepath.Join(qemu.Dir, "console"))
	if err != nil || !strings.Contains(string(console), finished+"\r\n") {
		t.Fatalf("install the system: %v\n%s%s", err, out, console[max(0, len(console)-8000):])
	}
}

// cachedPart returns the directory that fill makes from the inputs. It is a part of the lab's cache,
// so checkouts share it, and it counts only once NAME.done is beside it.
func cachedPart(t *testing.T, name string, inputs []string, fill func(dir string)) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cache, err := os.UserCacheDir()
	check(err)
	dir := filepath.Join(cache, "nodeboot", "parts", fmt.Sprintf("%s-%.6x", name, sha256.Sum256(fmt.Appendf(nil, "%q", inputs))))
	check(os.MkdirAll(filepath.Dir(dir), 0o755))
	lock, err := os.Create(dir + ".lock")
	check(err)
	defer func() { _ = lock.Close() }()
	check(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	if _, err := os.Stat(dir + ".done"); err == nil {
		return dir
	}
	t.Logf("building %s", filepath.Base(dir))
	check(os.RemoveAll(dir))
	check(os.Mkdir(dir, 0o755))
	fill(dir)
	run(t, "sync", "--file-system", dir)
	check(os.WriteFile(dir+".done", nil, 0o644))
	return dir
}
