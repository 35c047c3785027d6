package diagnose

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const diskRemedy = "free some space or grow the volume; see df -h and df -i"

// Disks returns a fault for each full file system that the node depends on. A
// full disk is often the cause of an error that doesn't mention it.
func Disks(v host.View) []error {
	var faults []error
	var seen []syscall.Fsid
	for _, dir := range []string{"/", "/etc", "/var/lib", host.StateDir, "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/etcd", "/var/log", "/run"} {
		var disk syscall.Statfs_t
		if syscall.Statfs(v.Path(dir), &disk) != nil {
			continue // not every node has each of them
		}
		if lack := shortage(disk); lack != "" && !slices.Contains(seen, disk.Fsid) {
			seen = append(seen, disk.Fsid)
			faults = append(faults, fault.Wait("the disk is full: %s has %s", dir, lack).Hint(diskRemedy))
		}
	}
	return faults
}

// shortage says what a file system lacks, or "".
func shortage(disk syscall.Statfs_t) string {
	// Less than this won't hold one of etcd's log files.
	const enough = 64 << 20
	free := disk.Bavail * uint64(disk.Bsize)
	switch {
	case disk.Blocks > 0 && free < enough && disk.Bavail < disk.Blocks/10:
		return fmt.Sprintf("%d MiB free", free>>20)
	case disk.Files > 0 && disk.Ffree == 0:
		return "no inodes free"
	}
	return ""
}
