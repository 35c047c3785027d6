package programs

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"syscall"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// The room for the images of one Kubernetes version. containerd keeps each packed and unpacked.
const controlPlaneImages, workerImages = 1 << 30, 256 << 20

// roomFor returns the bytes that replacing some programs takes, by directory.
func (s Set) roomFor(v host.View, all []replacement) map[string]uint64 {
	need := map[string]uint64{}
	for _, r := range all {
		var old uint64
		for _, file := range destinations(v, r.Program) {
			if info, err := v.Stat(artifact.Find(v, path.Base(file))); err == nil && info.Mode().IsRegular() {
				old += uint64(info.Size())
			}
		}
		// The new size is unknown before the download. Half as much again covers growth, and an archive.
		next := old * 3 / 2
		need[path.Dir(r.Destination(v))] += next
		need[host.StateDir] += old // for the copy that a turn goes back to
		if !v.Exists(s.stored(r.Program)) {
			need[host.StateDir] += next
		}
		if r.Name() == "kubeadm" {
			if need[spec.ContainerdDir] = workerImages; s.ControlPlane {
				need[spec.ContainerdDir] = controlPlaneImages
			}
		}
	}
	return need
}

// enoughRoom adds up the needs of the directories that share a file system, which may also be etcd's.
func enoughRoom(v host.View, need map[string]uint64) error {
	type disk struct {
		dir        string
		need, free uint64
	}
	var disks []*disk
	byID := map[syscall.Fsid]*disk{}
	for _, dir := range slices.Sorted(maps.Keys(need)) {
		existing := dir
		for !v.Exists(existing) && existing != "/" {
			existing = path.Dir(existing)
		}
		var stat syscall.Statfs_t
		if err := syscall.Statfs(v.Path(existing), &stat); err != nil {
			return fmt.Errorf("find the free space in %s: %w", dir, err)
		}
		if byID[stat.Fsid] == nil {
			byID[stat.Fsid] = &disk{dir: dir, free: stat.Bavail * uint64(stat.Bsize)}
			disks = append(disks, byID[stat.Fsid])
		}
		byID[stat.Fsid].need += need[dir]
	}
	for _, d := range disks {
		if d.free < d.need {
			return fault.Fail("the new programs, their images and a copy of the old ones need %d MiB on the disk that holds %s, which has %d MiB free",
				d.need>>20+1, d.dir, d.free>>20).Hint("free some space, or grow the volume")
		}
	}
	return nil
}
