package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// choose returns the named backup, or the latest of a cluster ID. It never falls back to another ID or
// an earlier backup: which data to lose is a person's choice.
func (b *Bucket) choose(ctx context.Context, name, clusterID string) (Entry, error) {
	entries, err := b.List(ctx, "")
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, fault.Fail("%s holds no backup", b).Hint("check the spec's name, backup.bucket and backup.prefix")
	}
	name = cmp.Or(strings.TrimSuffix(strings.TrimPrefix(name, b.String()), extension), clusterID)
	if at := slices.IndexFunc(entries, func(e Entry) bool { return e.Name() == name }); at >= 0 {
		return entries[at], nil
	}
	if e, _, err := b.furthest(ctx, slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.ClusterID != name })); !e.Time.IsZero() {
		return e, err
	}
	return Entry{}, fault.Fail("%s holds no backup of %s", b, name).
		Hint("see agent backup --list; for the newest there: agent restore %s", entries[len(entries)-1].Name())
}

// fetch downloads and verifies a backup, and leaves its snapshot in the staging directory.
func fetch(ctx context.Context, m *host.Machine, b *Bucket, e Entry) (manifest, sharedPKI, error) {
	file, err := scratchFile(m)
	if err != nil {
		return manifest{}, nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := b.objects.Download(ctx, e.object(), file)
	if err != nil {
		return manifest{}, nil, err
	}
	return unzip(ctx, m, file, size, e.Name())
}

// openFile is fetch for a backup on this machine's disk.
func openFile(ctx context.Context, m *host.Machine, name string) (manifest, sharedPKI, error) {
	file, err := os.Open(m.Path(name))
	if err != nil {
		return manifest{}, nil, fault.Fail("read the backup: %w", err).Hint("copy it to this instance, and give its path")
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return manifest{}, nil, err
	}
	return unzip(ctx, m, file, info.Size(), name)
}

func unzip(ctx context.Context, m *host.Machine, file io.ReaderAt, size int64, name string) (manifest, sharedPKI, error) {
	staged, err := createStage(m)
	if err != nil {
		return manifest{}, nil, err
	}
	about, files, err := readArchive(file, size, staged)
	if err == nil {
		// An earlier release would back up an etcd that had started empty.
		err = checkStaged(ctx, m, etcd.Identity{CAHash: about.CAHash, UID: about.UID})
	}
	// A full disk is not the backup's fault.
	if failure, ok := errors.AsType[*fs.PathError](err); err != nil && (!ok || failure.Op != "write") {
		err = fault.Fail("the backup %s is damaged, and nothing was changed: %w", name, err).
			Hint("choose another from agent backup --list, and run: agent restore BACKUP")
	}
	return about, files, errors.Join(err, staged.Close())
}

// fits refuses a backup with other pod or service ranges, which a cluster can't change, or of a newer
// minor version of Kubernetes. An older one is fine: an API server reads all that earlier ones stored.
func (m manifest) fits(here Settings) error {
	if m.PodCIDR != here.PodCIDR || m.ServiceCIDR != here.ServiceCIDR {
		return fault.Fail("the backup has podCIDR %s and serviceCIDR %s, and the spec has %s and %s", m.PodCIDR, m.ServiceCIDR, here.PodCIDR, here.ServiceCIDR).
			Hint("give the spec the backup's ranges")
	}
	then, errThen := version.ParseGeneric(m.Kubernetes)
	now, errNow := version.ParseGeneric(here.Kubernetes)
	if errThen != nil || errNow != nil || then.Major() != now.Major() || then.Minor() > now.Minor() {
		return fault.Fail("the backup is of Kubernetes %s, and this node has %s", m.Kubernetes, here.Kubernetes).
			Hint("an older Kubernetes can't read a newer one's data: restore on a control plane of the backup's minor version or later, or choose an earlier backup from agent backup --list")
	}
	return nil
}
