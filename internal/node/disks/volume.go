package disks

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// wantedVolumes returns the spec's volumes. For containerd and etcd, a node that has begun to join keeps what it has.
func (s *survey) wantedVolumes() (wanted []spec.Volume) {
	for _, had := range s.had.Volumes {
		volume := spec.Volume{Device: had.Device, Path: had.Path}
		if s.atBoot || volume.ForSystem() && (!s.isNew || s.mounts.has(had.Path)) {
			wanted = append(wanted, volume)
		}
	}
	for _, volume := range s.Disks.Volumes {
		switch i := slices.IndexFunc(wanted, func(kept spec.Volume) bool { return kept.Path == volume.Path }); {
		case i >= 0:
			wanted[i].Filesystem = volume.Filesystem
		case volume.ForSystem() && !s.isNew:
			s.notes = append(s.notes, "joined without a volume at "+volume.Path)
		default:
			wanted = append(wanted, volume)
		}
	}
	slices.SortFunc(wanted, func(a, b spec.Volume) int { return strings.Compare(a.Path, b.Path) })
	return wanted
}

// volume plans the work on one volume. It enters the layout only once it can be mounted, so that a mistake in
// the spec never keeps a node from booting.
func (s *survey) volume(ctx context.Context, want spec.Volume) error {
	volume := s.had.volumeAt(want.Path)
	found, work, err := s.planVolume(ctx, want, volume)
	if err == nil {
		volume = found
		s.work.Also(work)
		s.notes = append(s.notes, volume.ID+" at "+volume.Path)
	}
	if volume.ID != "" {
		s.next.Volumes = append(s.next.Volumes, volume)
	}
	return err
}

func (s *survey) planVolume(ctx context.Context, want spec.Volume, had Volume) (volume Volume, work engine.Finding, err error) {
	volume = had
	if d, ok := s.devices.volume(had); !s.atBoot && (!ok || had.Device != want.Device || s.mounts[had.Path] != d.number) {
		if volume, err = s.identify(ctx, want, had); err != nil {
			return volume, work, err
		}
	}
	d, ok := s.devices.volume(volume)
	switch {
	case !ok:
		return volume, work, fault.Wait("%s, the volume for %s, has not appeared on this machine", volume.ID, volume.Path).
			Hint("if this lasts, see that it is attached as %s", volume.Device)
	case s.mounts[volume.Path] == d.number:
		volume.Formatting = ""
		return volume, work, nil
	case d.has(s.view, s.mounts["/"]):
		return volume, work, fault.Fail("%s is this machine's root disk", volume.Device).Hint("name a data volume in disks.volumes")
	}
	if err := s.checkMountPoint(want, had.ID != ""); err != nil {
		return volume, work, err
	}
	c, err := probe(ctx, s.view, d)
	if err != nil {
		return volume, work, err
	}
	if want.Path == spec.ContainerdDir {
		if work, err = s.stopRuntime(ctx); err != nil {
			return volume, work, err
		}
	}

	unfinished := volume.Formatting != "" && (c.signature == "" || c.uuid == volume.Formatting)
	switch {
	case c.isFilesystem() && !unfinished:
		volume.Formatting = ""
		do(&work, func(ctx context.Context, m *host.Machine) error {
			return mountVolume(ctx, m, d, c.signature, want.Path)
		}, "mount %s (%s, %s) at %s", volume.ID, d.path(), c.signature, want.Path)
	case s.atBoot:
		return volume, work, fault.Fail("%s, the volume for %s, has no file system to mount", volume.ID, volume.Path).Hint("see: agent status")
	default:
		if !unfinished {
			if err := s.checkBlank(ctx, volume, d, c); err != nil {
				return volume, work, err
			}
			volume.Formatting = string(uuid.NewUUID())
		}
		s.programs = append(s.programs, mkfsProgram(want.Filesystem))
		do(&work, s.formatVolume(d, c, want, volume.Formatting), "format %s (%s), which was blank, with %s, and mount it at %s",
			volume.ID, d.path(), mkfsProgram(want.Filesystem), want.Path)
	}
	if want.Path == spec.ContainerdDir {
		moveContainerd(&work, containerdVolume)
	}
	return volume, work, nil
}

// identify asks EC2 which volume has the name. It need not be the one from before: a person may have put
// one from a snapshot in its place.
func (s *survey) identify(ctx context.Context, want spec.Volume, had Volume) (Volume, error) {
	attached, err := s.EC2.Attachments(ctx, s.InstanceID)
	if err != nil {
		return Volume{}, err
	}
	volume := Volume{Device: want.Device, Path: want.Path, ID: attached[want.Device]}
	if volume.ID == "" {
		return Volume{}, fault.Wait("no EBS volume is attached as %s, for %s; this instance has %q", want.Device, want.Path, slices.Sorted(maps.Keys(attached))).
			Hint("attach one, as a pool's data_volumes does, or correct disks.volumes")
	}
	for _, other := range s.had.Volumes {
		if other.ID == volume.ID && other.Path != want.Path && (spec.Volume{Path: other.Path}).ForSystem() && s.mounts.has(other.Path) {
			return Volume{}, fault.Fail("%s is this node's volume at %s, which it keeps", want.Device, other.Path).Hint("give %s another device, or replace the node", want.Path)
		}
	}
	if volume.ID == had.ID {
		volume.Formatting = had.Formatting
	}
	return volume, nil
}

// checkMountPoint refuses to hide anything. Files don't count where the volume has been before: they
// were written while it was missing, and the node must come back all the same.
func (s *survey) checkMountPoint(want spec.Volume, before bool) error {
	if err := s.checkFree(want.Path); err != nil {
		return err
	}
	entries, err := s.view.ReadDir(want.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fault.Fail("can't mount a volume at %s: %w", want.Path, err).Hint("choose another path in disks.volumes")
	case len(entries) > 0 && !before && want.Path != spec.ContainerdDir:
		return fault.Fail("%s has files in it, such as %q, which a volume would hide", want.Path, entries[0].Name()).
			Hint("move them away, or choose another path in disks.volumes")
	}
	return nil
}

// checkFree refuses a mount point that is taken, or that a link would put elsewhere.
func (s *survey) checkFree(path string) error {
	if s.mounts.has(path) {
		return fault.Fail("another device (%s) is mounted at %s", s.mounts[path], path).
			Hint("unmount it, and take it out of /etc/fstab if it is there")
	}
	for name := path; name != "/"; name = filepath.Dir(name) {
		if target, err := s.view.Readlink(name); err == nil {
			return fault.Fail("can't mount a disk at %s, since %s is a link to %q", path, name, target).Hint("remove the link, or use the directory's real path")
		}
	}
	return nil
}

// checkBlank refuses a volume that may hold data. Noise is blank only where encryption explains it.
func (s *survey) checkBlank(ctx context.Context, volume Volume, d device, c content) error {
	if c.fill == zeros {
		return nil
	}
	if c.fill == noise {
		if made, err := s.EC2.Volume(ctx, volume.ID); err != nil || made.Encrypted && made.Snapshot == "" {
			return err
		}
	}
	return fault.Fail("%s (%s), the volume for %s, holds %s, so the agent leaves it alone", volume.ID, d.path(), volume.Path, c.holds()).
		Hint("the agent mounts ext4 or XFS on a whole volume; if nothing on this one is needed, format it yourself, or attach a new one")
}

func (s *survey) formatVolume(d device, c content, want spec.Volume, id string) engine.OnMachine {
	return func(ctx context.Context, m *host.Machine) error {
		// An earlier mkfs may have finished just before a crash. If it hasn't, the mount fails.
		if c.uuid != id || mountVolume(ctx, m, d, c.signature, want.Path) != nil {
			// Without force, mkfs stops at a file system that it left half made, or at noise that looks like a table.
			kind, args := spec.Ext4, []string{"-q", "-F", "-m", "0", "-E", "nodiscard", "-U", id}
			if want.Filesystem == spec.XFS {
				kind, args = spec.XFS, []string{"-q", "-f", "-K", "-m", "uuid=" + id}
			}
			engine.Progress(ctx, "formatting "+d.path())
			if _, err := m.Run(ctx, mkfsProgram(kind), append(args, m.Path(d.path()))...); err != nil {
				return err
			}
			if err := mountVolume(ctx, m, d, string(kind), want.Path); err != nil {
				return err
			}
		}
		s.next.Volumes[slices.IndexFunc(s.next.Volumes, func(v Volume) bool { return v.Path == want.Path })].Formatting = ""
		return m.Write(s.next.file())
	}
}

func mountVolume(ctx context.Context, m *host.Machine, d device, kind, path string) error {
	if path == spec.ContainerdDir {
		return stage(ctx, m, d.path(), containerdVolume, "--types", kind)
	}
	if err := mountOnce(ctx, m, d.path(), path, "--types", kind); err != nil || path != kubeadm.EtcdDataDir {
		return err
	}
	return os.Chmod(m.Path(path), 0o700) // as kubeadm would have made it
}
