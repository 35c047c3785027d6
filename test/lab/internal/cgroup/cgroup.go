// Package cgroup gives each node a cgroup of its own in every hierarchy, on
// machines with cgroup v1, v2 or both.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Root is where the hierarchies are mounted.
const Root = "/sys/fs/cgroup"

// Hierarchy is one mounted tree of cgroups.
type Hierarchy struct {
	// Name is its directory under Root. It is empty on a machine with only v2.
	Name string
	// Controllers are the mount options of a v1 hierarchy, and empty for v2.
	Controllers string
	// Path is a cgroup in it.
	Path string
}

func (h Hierarchy) dir() string {
	return filepath.Join(Root, h.Name, h.Path)
}

// Group is one cgroup in each hierarchy.
type Group []Hierarchy

// Parent returns the group under which this process may make its own.
func Parent() (Group, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	return parse(string(text), func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}), nil
}

func parse(text string, exists func(path string) bool) Group {
	// In v2, a cgroup with processes can't hand controllers to children. Only the root can.
	if exists(filepath.Join(Root, "cgroup.controllers")) {
		return Group{{Path: "/"}}
	}
	var group Group
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		h := Hierarchy{Name: strings.TrimPrefix(fields[1], "name="), Controllers: fields[1], Path: fields[2]}
		if h.Name == "" {
			h.Name = "unified"
		}
		if !exists(h.dir()) {
			// A container may see only its own cgroup, mounted as the root.
			h.Path = "/"
		}
		if exists(h.dir()) {
			group = append(group, h)
		}
	}
	return group
}

// Child names a group under g.
func (g Group) Child(name string) Group {
	child := make(Group, len(g))
	for i, h := range g {
		h.Path = filepath.Join(h.Path, name)
		child[i] = h
	}
	return child
}

// Create makes the group, whose parent must exist.
func (g Group) Create() error {
	for _, h := range g {
		if err := os.MkdirAll(h.dir(), 0o755); err != nil {
			return err
		}
		// A v1 cpuset starts empty, and takes no process until it has CPUs and memory.
		if !strings.Contains(h.Controllers, "cpuset") {
			continue
		}
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			value, err := os.ReadFile(filepath.Join(h.dir(), "..", name))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(h.dir(), name), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// needed are the v2 controllers without which the kubelet runs no pod.
const needed = "+cpu +cpuset +memory +pids"

// Delegate offers the group's v2 controllers to its children.
func (g Group) Delegate() error {
	for _, h := range g {
		if h.Controllers != "" {
			continue
		}
		// systemd hands down only what its own units use. It can't take back what the group has handed on.
		if parent := filepath.Dir(h.dir()); h.Name == "" {
			if err := os.WriteFile(filepath.Join(parent, "cgroup.subtree_control"), []byte(needed), 0); err != nil {
				return fmt.Errorf("enable the controllers %s: %w; in a container, %s must have them, and no process of its own", needed, err, parent)
			}
		}
		controllers, err := os.ReadFile(filepath.Join(h.dir(), "cgroup.controllers"))
		if err != nil {
			return err
		}
		for name := range strings.FieldsSeq(string(controllers)) {
			if err := os.WriteFile(filepath.Join(h.dir(), "cgroup.subtree_control"), []byte("+"+name), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, h := range g {
		if err := os.WriteFile(filepath.Join(h.dir(), "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
			return err
		}
	}
	return nil
}

// Thaw lets frozen processes run. In v1 they don't die, even of SIGKILL, until then.
func (g Group) Thaw() {
	for _, h := range g {
		if h.Controllers != "freezer" {
			continue
		}
		// Cgroups come and go meanwhile, so errors mean nothing.
		_ = filepath.WalkDir(h.dir(), func(path string, _ fs.DirEntry, _ error) error {
			if filepath.Base(path) == "freezer.state" {
				_ = os.WriteFile(path, []byte("THAWED"), 0)
			}
			return nil
		})
	}
}

// Remove deletes the group and all below it. Its processes must have been killed.
func (g Group) Remove() error {
	var errs []error
	for _, h := range g {
		errs = append(errs, remove(h.dir(), time.Now().Add(30*time.Second)))
	}
	return errors.Join(errs...)
}

func remove(dir string, deadline time.Time) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := remove(filepath.Join(dir, entry.Name()), deadline); err != nil {
				return err
			}
		}
	}
	// The kernel may still be letting go of a process that has died.
	for err = unix.Rmdir(dir); errors.Is(err, unix.EBUSY) && time.Now().Before(deadline); err = unix.Rmdir(dir) {
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("remove the cgroup %s: %w", dir, err)
	}
	return nil
}

// Mount shows the hierarchies under root. In a cgroup namespace, each then has
// the caller's own cgroup at its top.
func (g Group) Mount(root string) error {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	top := filepath.Join(root, Root)
	if len(g) == 1 && g[0].Name == "" {
		return unix.Mount("cgroup2", top, "cgroup2", flags, "")
	}
	if err := unix.Mount("tmpfs", top, "tmpfs", flags, "mode=755"); err != nil {
		return err
	}
	for _, h := range g {
		if err := h.mount(top, flags); err != nil {
			return fmt.Errorf("mount the cgroup hierarchy %s: %w", h.Name, err)
		}
	}
	// Read-only, so that systemd adds no hierarchy that the machine lacks.
	return unix.Mount("", top, "", flags|unix.MS_REMOUNT|unix.MS_RDONLY, "mode=755")
}

func (h Hierarchy) mount(top string, flags uintptr) error {
	dir := filepath.Join(top, h.Name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if h.Controllers == "" {
		return unix.Mount("cgroup2", dir, "cgroup2", flags, "")
	}
	if joined := strings.Split(h.Name, ","); len(joined) > 1 {
		for _, name := range joined {
			if err := os.Symlink(h.Name, filepath.Join(top, name)); err != nil {
				return err
			}
		}
	}
	return unix.Mount("cgroup", dir, "cgroup", flags, h.Controllers)
}
