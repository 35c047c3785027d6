package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/test/lab/internal/cgroup"
)

// reportFD is the pipe on which Init says why it failed.
const reportFD = 3

type initOrders struct {
	Dir      string
	Hostname string
	Cgroup   cgroup.Group
}

// Init is a machine's first process. It does what firmware, kernel and initrd
// would, and becomes systemd. It returns only on failure.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("only the lab's supervisor runs this command")
	}
	// Namespaces and capabilities belong to the thread, which must be the one that calls exec.
	runtime.LockOSThread()
	unix.CloseOnExec(reportFD)
	var orders initOrders
	err := json.NewDecoder(os.Stdin).Decode(&orders)
	if err == nil {
		err = orders.boot()
	}
	_, _ = unix.Write(reportFD, []byte(err.Error()))
	return err
}

func (o initOrders) boot() error {
	root := filepath.Join(o.Dir, "root")
	for _, stage := range []struct {
		what string
		do   func() error
	}{
		{"enter a cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) }},
		{"set the hostname", func() error { return unix.Sethostname([]byte(o.Hostname)) }},
		{"mount the kernel's file systems", func() error { return mountKernel(root) }},
		{"mount cgroups", func() error { return o.Cgroup.Mount(root) }},
		{"fill /dev", func() error { return fillDev(filepath.Join(root, "dev"), filepath.Join(o.Dir, "console")) }},
		{"shield the machine's kernel settings", func() error { return shieldKernel(root, filepath.Join(o.Dir, "kernel")) }},
		{"change the root", func() error { return pivot(root) }},
		{"restart the uptime", restartUptime},
		{"drop capabilities", dropCapabilities},
	} {
		if err := stage.do(); err != nil {
			return fmt.Errorf("%s: %w", stage.what, err)
		}
	}
	return fmt.Errorf("run /sbin/init: %w", unix.Exec("/sbin/init", []string{"/sbin/init"}, []string{"container=lab"}))
}

func mountKernel(root string) error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, m := range []struct {
		kind, path string
		flags      uintptr
		options    string
	}{
		{"proc", "proc", inert, ""},
		{"sysfs", "sys", inert | unix.MS_RDONLY, ""},
		{"tmpfs", "run", unix.MS_NOSUID | unix.MS_NODEV, "mode=755"},
		{"tmpfs", "dev", unix.MS_NOSUID, "mode=755"},
		{"tmpfs", "dev/shm", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
		{"devpts", "dev/pts", unix.MS_NOSUID | unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620,gid=5"},
	} {
		target := filepath.Join(root, m.path)
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.kind, target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("%s: %w", m.path, err)
		}
	}
	return nil
}

// fillDev makes the harmless devices, and none of the machine's disks.
func fillDev(dev, console string) error {
	defer unix.Umask(unix.Umask(0))
	for name, number := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9), "tty": unix.Mkdev(5, 0),
	} {
		if err := unix.Mknod(filepath.Join(dev, name), unix.S_IFCHR|0o666, int(number)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := WriteLayer(dev, map[string]File{
		"ptmx": {Link: "pts/ptmx"}, "kmsg": {Link: "null"}, "console": Text(""), "fd": {Link: "/proc/self/fd"},
		"stdin": {Link: "fd/0"}, "stdout": {Link: "fd/1"}, "stderr": {Link: "fd/2"},
	}); err != nil {
		return err
	}
	return bind(console, filepath.Join(dev, "console"))
}

func pivot(root string) error {
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	if err := unix.Chdir("/"); err != nil {
		return err
	}
	// Pods ask for mount propagation.
	return unix.Mount("", "/", "", unix.MS_SHARED|unix.MS_REC, "")
}

// restartUptime makes systemd, and so the agent's timeline, count from this boot
// and not from the machine's. A kernel without time namespaces keeps the machine's.
func restartUptime() error {
	if err := unix.Unshare(unix.CLONE_NEWTIME); errors.Is(err, unix.EINVAL) {
		return nil
	} else if err != nil {
		return err
	}
	var offsets string
	for _, clock := range []int32{unix.CLOCK_MONOTONIC, unix.CLOCK_BOOTTIME} {
		var now unix.Timespec
		if err := unix.ClockGettime(clock, &now); err != nil {
			return err
		}
		offsets += fmt.Sprintf("%d %d 0\n", clock, -now.Sec)
	}
	return os.WriteFile(fmt.Sprintf("/proc/%d/timens_offsets", unix.Gettid()), []byte(offsets), 0)
}

// dropCapabilities keeps nodes from the machine's clock and modules, which no namespace covers.
func dropCapabilities() error {
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	return nil
}
