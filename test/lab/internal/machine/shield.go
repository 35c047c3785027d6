package machine

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// shieldKernel makes /proc/sys read-only, except for the node's own network.
// The global keys that nodes write become plain files in dir, which start each
// boot with the machine's values.
func shieldKernel(root, dir string) error {
	proc := filepath.Join(root, "proc")
	sys := filepath.Join(proc, "sys")
	for _, path := range []string{filepath.Join(sys, "net"), sys} {
		if err := bind(path, path); err != nil {
			return err
		}
	}
	if err := unix.Mount("", sys, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil {
		return err
	}

	bootID, err := os.ReadFile(filepath.Join(sys, "kernel/random/uuid"))
	if err != nil {
		return err
	}
	files := map[string]File{
		"swaps":                     Text("Filename\tType\tSize\tUsed\tPriority\n"),
		"sys/kernel/random/boot_id": Text(string(bootID)),
	}
	covered := []string{"swaps", "sys/kernel/random/boot_id"}
	for path := range strings.FieldsSeq(`
		sys/vm sys/fs sys/kernel/keys sys/kernel/panic sys/kernel/panic_on_oops sys/kernel/pid_max
		sys/kernel/threads-max sys/kernel/core_pattern sys/net/netfilter/nf_conntrack_max`) {
		if copyKeys(proc, path, files) {
			covered = append(covered, path)
		}
	}
	if err := WriteLayer(dir, files); err != nil {
		return err
	}
	for _, path := range covered {
		if err := bind(filepath.Join(dir, path), filepath.Join(proc, path)); err != nil {
			return err
		}
	}
	return nil
}

// copyKeys adds the keys at or under path to files, and reports whether this kernel has any.
func copyKeys(proc, path string, files map[string]File) bool {
	before := len(files)
	_ = fs.WalkDir(os.DirFS(proc), path, func(name string, entry fs.DirEntry, err error) error {
		// Reading stat_refresh makes the kernel do work.
		if err == nil && !entry.IsDir() && entry.Name() != "stat_refresh" {
			value, _ := os.ReadFile(filepath.Join(proc, name)) // a write-only key starts empty
			files[name] = Text(string(value))
		}
		return nil
	})
	return len(files) > before
}
