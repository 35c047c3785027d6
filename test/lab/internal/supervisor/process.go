// Package supervisor is the process that holds a lab: its network, its services
// and its nodes. It is PID 1 of a namespace that contains them all, so however
// it ends, the kernel ends every process, mount and namespace with it. Only
// cgroups and a directory can outlive it, and Stop removes those.
package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/cgroup"
	"github.com/nodeboot/nodeboot/test/lab/internal/checkout"
	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
)

// Command is the hidden command of this program that must call Serve.
const Command = "supervise"

// Dir is the directory of a lab's state.
type Dir string

// Path names a file in the directory.
func (d Dir) Path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

// Node returns a node's own directory.
func (d Dir) Node(name string) string { return d.Path("nodes", name) }

// Kubeconfig returns where the supervisor finds a control plane's admin.conf. For a virtual machine,
// somebody must put it there.
func (d Dir) Kubeconfig(name string) string {
	return d.Path("nodes", name, "root/etc/kubernetes/admin.conf")
}

// Log returns the file with the supervisor's and its services' output.
func (d Dir) Log() string { return d.Path("lab.log") }

// Config is what a lab runs on.
type Config struct {
	Checkout checkout.Checkout
	Dir      Dir
	Parts    build.Parts
	// Baked is the image that nodes boot by default.
	Baked  machine.Image
	Cgroup cgroup.Group
}

// record is what Stop needs to clean up after a crash. It is written before the
// supervisor creates any cgroup or process.
type record struct {
	Format int          `json:"format"`
	PID    int          `json:"pid"`
	Birth  string       `json:"birth"`
	Cgroup cgroup.Group `json:"cgroup"`
}

const recordName = "lab.json"

// Start starts a supervisor that outlives the caller, and returns once it
// serves. The directory must not exist.
func Start(config Config) error {
	if err := loadBridgeFilter(); err != nil {
		return err
	}
	parent, err := cgroup.Parent()
	if err != nil {
		return err
	}
	if err := os.Mkdir(string(config.Dir), 0o700); err != nil {
		return err
	}
	output, err := os.Create(config.Dir.Log())
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command("/proc/self/exe", Command)
	cmd.Args[0], cmd.Dir, cmd.Stderr = "lab", "/", output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	ready, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the lab in its own namespaces: %w", err)
	}
	// The supervisor does nothing until it has read its Config, and exits if this process dies first.
	// The PID alone could repeat that of another checkout's crashed lab, whose cgroups are still there.
	config.Cgroup = parent.Child(fmt.Sprintf("nodeboot-lab-%s-%d", config.Checkout.ID(), cmd.Process.Pid))
	err = writeRecord(config.Dir, record{1, cmd.Process.Pid, birth(cmd.Process.Pid), config.Cgroup})
	if err == nil {
		err = json.NewEncoder(stdin).Encode(config)
	}
	if err = errors.Join(err, stdin.Close()); err == nil {
		_, err = io.ReadFull(ready, make([]byte, 1))
	}
	go func() { _ = cmd.Wait() }()
	if err != nil {
		said, _ := os.ReadFile(config.Dir.Log())
		return fmt.Errorf("the lab did not start (%w): %s", err, bytes.TrimSpace(said))
	}
	return nil
}

// loadBridgeFilter loads the one module that nodes need and the kernel doesn't load on demand.
func loadBridgeFilter() error {
	if _, err := os.Stat("/proc/sys/net/bridge"); err == nil {
		return nil
	}
	if out, err := exec.Command("/sbin/modprobe", "br_netfilter").CombinedOutput(); err != nil {
		return fmt.Errorf("nodes need the kernel module br_netfilter: modprobe: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}

// Stop ends the lab in dir, running or crashed, and removes its cgroups and directory.
// It reports whether one was running.
func Stop(dir Dir) (wasRunning bool, err error) {
	r, err := readRecord(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, os.RemoveAll(string(dir))
	}
	if err != nil {
		return false, err
	}
	r.Cgroup.Thaw()
	if wasRunning, err = r.kill(); err != nil {
		return wasRunning, err
	}
	if err := r.Cgroup.Remove(); err != nil {
		return wasRunning, err
	}
	return wasRunning, os.RemoveAll(string(dir))
}

// Halt ends the lab's processes and mounts, and leaves its files for Stop.
func Halt(dir Dir) error {
	r, err := readRecord(dir)
	if err == nil {
		_, err = r.kill()
	}
	return err
}

// kill kills the supervisor and waits for it. As PID 1, it ends only after every other process of the lab.
func (r record) kill() (wasRunning bool, err error) {
	process, err := unix.PidfdOpen(r.PID, 0)
	if errors.Is(err, unix.ESRCH) || birth(r.PID) != r.Birth {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("open process %d: %w", r.PID, err)
	}
	defer func() { _ = unix.Close(process) }()
	const tries, tryMillis = 120, 1000
	for try := range tries {
		r.Cgroup.Thaw()
		// The first look doesn't wait: it tells a dead, unreaped supervisor from a live one.
		if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, min(try, 1)*tryMillis); ended > 0 {
			return try > 0, nil
		}
		if err := unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			return true, fmt.Errorf("kill process %d: %w", r.PID, err)
		}
	}
	return true, fmt.Errorf("the lab's supervisor, process %d, is still running after SIGKILL", r.PID)
}

// birth returns the boot ID and a process's start time, which distinguish it from a
// later process with the same PID. It is empty if there is no such process.
func birth(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	const startTime = 19 // counted from the field after the command's name
	return strings.TrimSpace(string(boot)) + "/" + strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[startTime]
}

func writeRecord(dir Dir, r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(dir.Path(recordName+".new"), text, 0o600); err != nil {
		return err
	}
	return os.Rename(dir.Path(recordName+".new"), dir.Path(recordName))
}

func readRecord(dir Dir) (record, error) {
	var r record
	text, err := os.ReadFile(dir.Path(recordName))
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil || r.Format != 1 {
		return r, fmt.Errorf("%s is not a lab's record of format 1; remove %s by hand", dir.Path(recordName), dir)
	}
	return r, nil
}
