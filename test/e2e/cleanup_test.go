//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// TestLabLeavesNothingBehind ends a lab in each way, and checks that the host is as it was.
func TestLabLeavesNothingBehind(t *testing.T) {
	before := cleanupMachineState(t)
	l := lab.Start(t)
	dir := strings.TrimSpace(l.Run(t, "dir"))
	launch := func(t *testing.T) footprint {
		node := l.Launch(t, "worker", "--no-agent")
		lab.Eventually(t, "containerd", func() error {
			_, err := node.TryExec("systemctl", "is-active", "containerd")
			return err
		})
		// Set sysctls as a kubelet does, and start a process in its own cgroup and namespaces as containerd does.
		node.Shell(t, `echo 7 >/proc/sys/kernel/panic; echo 2 >/proc/sys/vm/overcommit_memory
			systemd-run --quiet unshare --mount --pid --net --fork sleep 3600`)
		return findFootprint(t, l)
	}

	t.Run("down", func(t *testing.T) {
		f := launch(t)
		l.Run(t, "down")
		f.checkGone(t)
	})
	t.Run("a crash and then up", func(t *testing.T) {
		l.Run(t, "up")
		f := launch(t)
		if err := syscall.Kill(f.supervisor, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		l.Run(t, "up")
		f.checkGone(t)
		l.Run(t, "down")
	})
	t.Run("Ctrl-C during the demo", func(t *testing.T) {
		demo := exec.CommandContext(t.Context(), filepath.Join(lab.Checkout(t), "bin", "lab"), "demo")
		demo.Stderr, demo.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
		output, err := demo.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := demo.Start(); err != nil {
			t.Fatal(err)
		}
		for lines := bufio.NewScanner(output); lines.Scan() && !strings.Contains(lines.Text(), "done: "); {
			t.Log(lines.Text())
		}
		f := findFootprint(t, l)
		if err := syscall.Kill(-demo.Process.Pid, syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
		if code := lab.ExitCode(demo.Wait()); code != 1 {
			t.Errorf("the demo exited with %d, want 1", code)
		}
		f.checkGone(t)
	})

	if after := cleanupMachineState(t); after != before {
		t.Errorf("the machine changed from\n%s\nto\n%s", before, after)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is still there (%v)", dir, err)
	}
}

// footprint is what a running lab holds on the machine.
type footprint struct {
	supervisor int
	// processes are the supervisor and its descendants, with the time each began.
	processes map[int]string
	cgroups   []string
}

// cleanupCache returns the directory that holds every lab of the machine.
func cleanupCache(t *testing.T) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(cache, "nodeboot")
}

// processStat returns a live process's parent and start time.
func processStat(pid int) (parent int, began string) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text)[strings.LastIndex(string(text), ")")+1:])
	if len(fields) < 20 || fields[0] == "Z" {
		return 0, ""
	}
	parent, _ = strconv.Atoi(fields[1])
	return parent, fields[19]
}

// findFootprint finds a lab's processes and cgroups in /proc and /sys, without trusting the lab's own record.
func findFootprint(t *testing.T, l *lab.Lab) footprint {
	t.Helper()
	namespace := strings.TrimSpace(l.Run(t, "run", "--", "readlink", "/proc/1/ns/pid"))
	entries, err := os.ReadDir("/proc")
	if err != nil {
		t.Fatal(err)
	}
	f, parents := footprint{processes: map[int]string{}}, map[int]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		parents[pid], _ = processStat(pid)
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); link == namespace && string(command) == "lab\x00supervise\x00" {
			f.supervisor = pid
		}
	}
	for pid := range parents {
		for ancestor := pid; ancestor != 0; ancestor = parents[ancestor] {
			if _, began := processStat(pid); ancestor == f.supervisor && began != "" {
				f.processes[pid] = began
			}
		}
	}
	// Other programs' cgroups come and go during the walk, so its errors mean nothing.
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "nodeboot-lab-") {
			// Other checkouts may be running labs too.
			if strings.HasSuffix(path, fmt.Sprint("-", f.supervisor)) {
				f.cgroups = append(f.cgroups, path)
			}
			return fs.SkipDir
		}
		return nil
	})
	if f.supervisor == 0 || len(f.processes) < 4 || len(f.cgroups) == 0 {
		t.Fatalf("this is not a lab with a running node: %+v", f)
	}
	return f
}

// checkGone covers namespaces too: each lives only while a process or a mount holds it.
func (f footprint) checkGone(t *testing.T) {
	t.Helper()
	for pid, began := range f.processes {
		if _, now := processStat(pid); now == began {
			t.Errorf("process %d is still there", pid)
		}
	}
	for _, path := range f.cgroups {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("the cgroup %s is still there", path)
		}
	}
}

// cleanupMachineState describes the mounts, links and kernel settings that a lab must not change.
func cleanupMachineState(t *testing.T) string {
	t.Helper()
	var state []string
	for _, path := range []string{
		"/proc/sys/kernel/panic", "/proc/sys/kernel/hostname", "/proc/sys/vm/overcommit_memory", "/proc/sys/net/ipv4/ip_forward",
		"/etc/resolv.conf", "/proc/self/mounts",
	} {
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Fatal(err)
		}
		lines := strings.Split(string(text), "\n")
		if path == "/proc/self/mounts" {
			lines = slices.DeleteFunc(lines, func(line string) bool {
				return !strings.Contains(line, cleanupCache(t)) && !strings.Contains(line, "cgroup") && !strings.Contains(line, "nsfs")
			})
		}
		state = append(state, path+": "+strings.Join(lines, " "))
	}
	links, err := filepath.Glob("/sys/class/net/*")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(append(state, links...), "\n")
}
