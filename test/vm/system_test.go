//go:build vm

package vm

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// hardware is a kind of machine that QEMU emulates.
type hardware struct {
	arch              string // as in GOARCH
	qemu, qemuPackage string
	machine           string
	// cpu is the model to emulate where there is no KVM.
	cpu string
	// console and shell are the guest's names for its serial ports. The machine has the first,
	// and the second is a shellDevice.
	console, shell, shellDevice string
}

// Westmere has AES, and neither AVX nor fast string moves, which are slower emulated than done without.
var amd64 = hardware{
	arch: "amd64", qemu: "qemu-system-x86_64", qemuPackage: "qemu-system-x86", machine: "q35", cpu: "Westmere",
	console: "ttyS0", shell: "ttyS1", shellDevice: "isa-serial,index=1",
}

// system is what a guest boots.
type system struct {
	hardware
	kernel string
	initrd string // optional
	// disk is a raw image of a root file system, with what serial-shell.sh installs. Guests never write to it.
	disk string
	// kernelArgs come after the usual ones, and so win.
	kernelArgs string
	// The defaults are 2 and 2G, which is the least that kubeadm accepts for a control plane.
	cpus   int
	memory string
}

// sizedFor gives a worker one CPU, which QEMU emulates for a third less than two, and a control plane more memory.
func (s system) sizedFor(role string) system {
	if role == "worker" {
		s.cpus = 1
	} else {
		s.memory = "4G"
	}
	return s
}

// idleUnits would cost an emulated CPU seconds of each boot, and do nothing for a node.
const idleUnits = `systemd-hwdb-update.service systemd-journal-catalog-update.service ldconfig.service
	e2scrub_reap.service e2scrub_all.timer fstrim.timer dpkg-db-backup.timer`

// fewerSwitches runs before systemd. At each change of process QEMU forgets where its translations are, and
// a control plane's programs wake so often that it would do nothing else. So their timers are let run 20 ms
// late, which gathers them, and a process that wakes waits for the one that runs.
const fewerSwitches = `mount -t proc proc /proc; echo 20000000 >/proc/self/timerslack_ns; mount -t debugfs none /mnt; cd /mnt/sched;` +
	` echo NO_WAKEUP_PREEMPTION >features; echo 100000000 >latency_ns; echo 20000000 >min_granularity_ns; echo 20000000 >base_slice_ns;` +
	` cd /; umount /mnt;`

// command returns QEMU's command line, but for disks and network. The shell is on standard input and output.
// The kernel starts /bin/sh with a script, which can hold no double quote.
func (s system) command(script string) []string {
	if !s.accelerated() {
		script = "{ " + fewerSwitches + " } 2>&-; " + script // each kernel lacks some of the settings
	}
	kernelArgs := "root=/dev/nvme0n1 rootwait rw quiet systemd.show_status=error cloud-init=disabled mitigations=off no_timer_check" +
		" nokaslr norandmaps tsc=reliable init_on_alloc=0 audit=0 cryptomgr.notests systemd.setenv=GOGC=300 console=" + s.console + " systemd.setenv=SHELL_PORT=/dev/" + s.shell
	for unit := range strings.FieldsSeq(idleUnits + " serial-getty@" + s.console + ".service") {
		kernelArgs += " systemd.mask=" + unit
	}
	args := []string{s.qemu, "-nodefaults", "-no-reboot", "-display", "none", "-machine", s.machine,
		"-smp", strconv.Itoa(cmp.Or(s.cpus, 2)), "-m", cmp.Or(s.memory, "2G"),
		"-kernel", s.kernel, "-append", kernelArgs + " " + s.kernelArgs + ` init=/bin/sh -- -c "` + script + `"`, "-device", "virtio-rng-pci",
		"-serial", "file:console", "-chardev", "stdio,id=shell,signal=off", "-device", s.shellDevice + ",chardev=shell"}
	if s.initrd != "" {
		args = append(args, "-initrd", s.initrd)
	}
	if s.accelerated() {
		return append(args, "-accel", "kvm", "-cpu", "host")
	}
	// QEMU empties its whole cache of translated code when it is full, so this is the largest that it allows.
	return append(args, "-accel", "tcg,tb-size=2047", "-cpu", s.cpu)
}

// accelerated reports whether this machine's KVM can run the hardware. Some virtual machines have
// /dev/kvm on a CPU that can't virtualize.
func (h hardware) accelerated() bool {
	_, err := os.Stat("/dev/kvm")
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	return h.arch == runtime.GOARCH && err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpus)
}
