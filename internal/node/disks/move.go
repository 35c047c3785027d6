package disks

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// podLogsDir goes with the kubelet's directory, since the kubelet counts logs as a part of that disk.
const podLogsDir = "/var/log/pods"

// stopRuntime plans to have nothing running on the directories that are about to be hidden. A baked image
// starts containerd at its first boot, before the agent has read the spec.
func (s *survey) stopRuntime(ctx context.Context) (work engine.Finding, err error) {
	units := []string{kubelet.Unit, containerd.Unit}
	if s.isNew {
		do(&work, func(ctx context.Context, m *host.Machine) error {
			for _, name := range units {
				state, err := m.Unit(ctx, name)
				if err == nil && state.Started() {
					err = m.Units.Stop(ctx, name)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}, "stop containerd, if it runs, while its data moves")
		return work, nil
	}
	for _, name := range units {
		if state, err := s.view.Unit(ctx, name); err != nil {
			return work, err
		} else if state.Running() {
			return work, fault.Fail("the disk with this node's containers was unmounted while %s ran", name).Hint("reboot the node")
		}
	}
	return work, nil
}

// moveToStore plans to bind the instance store's directories to those of the mount points that lack them.
func moveToStore(work *engine.Finding, missing []string, first bool) {
	if slices.Contains(missing, spec.ContainerdDir) {
		moveContainerd(work, storeDir+"/containerd")
	}
	if slices.Contains(missing, kubeadm.KubeletDir) {
		do(work, func(ctx context.Context, m *host.Machine) error {
			return moveKubelet(ctx, m, storeDir+"/kubelet", first)
		}, "mount it at %s, but for the kubelet's keys", kubeadm.KubeletDir)
	}
	if slices.Contains(missing, podLogsDir) {
		do(work, func(ctx context.Context, m *host.Machine) error {
			if err := m.MkdirAll(storeDir+"/pod-logs", 0o750); err != nil {
				return err
			}
			return mountOnce(ctx, m, storeDir+"/pod-logs", podLogsDir, "--bind")
		}, "mount it at %s", podLogsDir)
	}
}

// moveContainerd plans to put dir in the place of containerd's directory. The root disk keeps the baked
// images, so that they can be copied again after a stop.
func moveContainerd(work *engine.Finding, dir string) {
	do(work, func(ctx context.Context, m *host.Machine) error {
		if err := errors.Join(m.MkdirAll(spec.ContainerdDir, 0o711), m.MkdirAll(dir, 0o711)); err != nil {
			return err
		}
		if err := copyIfEmpty(ctx, m, spec.ContainerdDir, dir); err != nil {
			return err
		}
		return mountOnce(ctx, m, dir, spec.ContainerdDir, "--bind")
	}, "mount it at %s, with the images that are there now if it has none", spec.ContainerdDir)
}

// copyIfEmpty copies a tree into a directory that is empty, or that holds a copy which was cut off.
func copyIfEmpty(ctx context.Context, m *host.Machine, from, to string) error {
	const marker = ".nodeboot-copying"
	entries, err := m.ReadDir(to)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "lost+found" || e.Name() == marker })
	if len(entries) > 0 && !m.Exists(path.Join(to, marker)) {
		return nil
	}
	engine.Progress(ctx, "copying "+from)
	// A directory is made in one step, so no temporary file can be left to look like content.
	if err := m.MkdirAll(path.Join(to, marker), 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.RemoveAll(m.Path(path.Join(to, entry.Name()))); err != nil {
			return err
		}
	}
	// Unpacked layers need their owners, hard links, device files and extended attributes.
	if _, err := m.Run(ctx, "cp", "--archive", "--one-file-system", m.Path(from)+"/.", m.Path(to)); err != nil {
		return err
	}
	if _, err := m.Run(ctx, "sync", "--file-system", m.Path(to)); err != nil {
		return err
	}
	return m.Remove(path.Join(to, marker))
}
