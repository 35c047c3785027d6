package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const database = kubeadm.EtcdMemberDir + "/snap/db"

// Job backs up a running cluster from one of its control planes.
type Job struct {
	Bucket    *Bucket
	ClusterID string
	View      host.View
	// Settings returns what a node that restores the backup must match.
	Settings func(context.Context) (Settings, error)
	Snapshot func(context.Context, io.Writer) error
}

// Take makes a backup, verifies it, uploads it, and reads it back.
func (j *Job) Take(ctx context.Context) (Entry, error) {
	settings, err := j.Settings(ctx)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{ClusterID: j.ClusterID, Time: time.Now().UTC().Truncate(time.Second)}
	caHash, err := pki.CAHash(j.View)
	if err != nil {
		return Entry{}, err
	}
	file, err := scratchFile(j.View)
	if err != nil {
		return Entry{}, err
	}
	defer func() { _ = file.Close() }()
	if err := checkRoom(j.View); err != nil {
		return Entry{}, err
	}

	sent := sha256.New()
	about := manifest{formatVersion, entry.Time, caHash, settings}
	if err := writeArchive(io.MultiWriter(file, sent), about, j.View, func(w io.Writer) error { return j.Snapshot(ctx, w) }); err != nil {
		return Entry{}, fmt.Errorf("make the backup: %w", err)
	}
	if entry.Size, err = file.Seek(0, io.SeekCurrent); err != nil {
		return Entry{}, err
	}
	if _, _, err := readArchive(file, entry.Size, io.Discard); err != nil {
		return Entry{}, fmt.Errorf("the new backup is damaged, and was not uploaded: %w", err)
	}
	if err := j.Bucket.objects.Upload(ctx, entry.object(), io.NewSectionReader(file, 0, entry.Size)); err != nil {
		return Entry{}, err
	}
	stored := sha256.New()
	if _, err = j.Bucket.objects.Download(ctx, entry.object(), stored); err == nil && !bytes.Equal(stored.Sum(nil), sent.Sum(nil)) {
		err = errors.New("the backup came back from S3 changed")
	}
	if err != nil {
		// An unverified object would count as a backup, and cause a good one to be pruned.
		_ = j.Bucket.objects.Delete(ctx, entry.object())
		return Entry{}, err
	}
	return entry, nil
}

// Prune deletes the oldest backups of one cluster ID until keep are left. It spares the one just
// taken, which after a clock has been set back may not look the newest.
func (b *Bucket) Prune(ctx context.Context, clusterID string, keep int, spare Entry) error {
	entries, err := b.List(ctx, clusterID)
	if err != nil {
		return err
	}
	excess := len(entries) - max(keep, 1)
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Name() == spare.Name() })
	for _, e := range entries[:max(excess, 0)] {
		if err := b.objects.Delete(ctx, e.object()); err != nil {
			return err
		}
	}
	return nil
}

// scratchFile returns a file with no name, so that no crash leaves the cluster's secrets behind.
func scratchFile(v host.View) (*os.File, error) {
	if err := os.MkdirAll(v.Path(host.StateDir), 0o755); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(v.Path(host.StateDir), "backup")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// checkRoom keeps a backup from filling the disk that etcd most likely shares.
func checkRoom(v host.View) error {
	db, err := v.Stat(database)
	if err != nil {
		return fmt.Errorf("find etcd's database: %w", err)
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(v.Path(host.StateDir), &disk); err != nil {
		return fmt.Errorf("find the free space in %s: %w", host.StateDir, err)
	}
	if free, need := disk.Bavail*uint64(disk.Bsize), 2*uint64(db.Size()); free < need {
		return fault.Wait("a backup needs %d MiB free in %s, which has %d", need>>20+1, host.StateDir, free>>20).
			Hint("free some space, or grow the volume")
	}
	return nil
}
