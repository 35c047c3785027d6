package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// killAndLoseUnsynced cuts each file where its first unwritten data begins, as
// a file system with delayed allocation leaves it after a power cut.
// Containers' own files and images are spared.
func (m *Machine) killAndLoseUnsynced() (truncated []string, err error) {
	// When the node's mount namespace goes, its containers' overlays are
	// unmounted, and that syncs the disk. Keep it until the files are cut.
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", m.boot.process.Pid))
	if err != nil {
		return nil, err
	}
	defer func() { _ = namespace.Close() }()
	m.kill()
	for dir, mountPoint := range map[string]string{"upper": "/", "kubelet": "/var/lib/kubelet"} {
		dir = filepath.Join(m.Dir, dir)
		err = errors.Join(err, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			offset, found, err := firstUnwritten(filepath.Join(dir, name))
			if !found {
				return err
			}
			truncated = append(truncated, filepath.Join(mountPoint, name))
			return os.Truncate(filepath.Join(m.Root(), mountPoint, name), offset)
		}))
	}
	return truncated, err
}

// The FIEMAP ioctl, from linux/fiemap.h.
const (
	fiemapIoctl   = 0xC020660B
	extentDelayed = 0x4
)

type fiemap struct {
	start, length           uint64
	flags, mapped, count, _ uint32
	extents                 [64]struct {
		logical, physical, length uint64
		_                         [2]uint64
		flags                     uint32
		_                         [3]uint32
	}
}

// firstUnwritten finds the first data in a file that has no place on the disk yet.
func firstUnwritten(path string) (offset int64, found bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = file.Close() }()
	for start := uint64(0); ; {
		request := fiemap{start: start, length: ^uint64(0)}
		request.count = uint32(len(request.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), fiemapIoctl, uintptr(unsafe.Pointer(&request))); errno != 0 {
			return 0, false, fmt.Errorf("map the extents of %s: %w", path, errno)
		}
		for _, extent := range request.extents[:request.mapped] {
			if extent.flags&extentDelayed != 0 {
				return int64(extent.logical), true, nil
			}
			start = extent.logical + extent.length
		}
		if request.mapped < request.count {
			return 0, false, nil
		}
	}
}
