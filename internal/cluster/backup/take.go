package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/s3"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Etcd is this control plane's member.
type Etcd interface {
	etcd.Data
	// Snapshot needs a quorum, and OwnSnapshot doesn't.
	Snapshot(context.Context, io.Writer) error
	OwnSnapshot(context.Context, io.Writer) error
	RecordRestore(context.Context, etcd.Restore) error
}

// Job backs up a cluster from one of its control planes.
type Job struct {
	// Bucket is nil for a cluster without backups, whose Job serves only for BeforeUpgrade.
	Bucket    *Bucket
	ClusterID string
	Retention Retention
	View      host.View
	// Settings returns what a node that restores the backup must match.
	Settings func(context.Context) (Settings, error)
	// Identity returns whose data a backup must hold.
	Identity func() (etcd.Identity, error)
	Etcd     func() (Etcd, error)
}

// BackUp takes a backup, and then deletes those that needn't be kept. So nothing is deleted until
// there is a new, verified backup of the cluster's own data. The Entry is not zero if there is a new
// backup, even with an error.
func (j *Job) BackUp(ctx context.Context) (Entry, error) {
	entry, err := j.Take(ctx)
	if err != nil {
		return entry, err
	}
	if err := j.prune(ctx, entry); err != nil {
		return entry, fmt.Errorf("prune the older backups: %w", err)
	}
	return entry, nil
}

// Take makes a backup of the running cluster, verifies it, uploads it, and reads it back.
func (j *Job) Take(ctx context.Context) (Entry, error) { return j.take(ctx, false) }

func (j *Job) take(ctx context.Context, beforeUpgrade bool) (Entry, error) {
	at := time.Now()
	db, err := j.snapshot(ctx, Etcd.Snapshot)
	if err != nil {
		return Entry{}, err
	}
	defer db.Close()
	for ; ; at = at.Add(time.Second) {
		if entry, err := j.store(ctx, db, at, beforeUpgrade); !errors.Is(err, s3.ErrExists) {
			return entry, err
		}
	}
}

// snapshot has etcd copy its database into a file with no name.
func (j *Job) snapshot(ctx context.Context, take func(Etcd, context.Context, io.Writer) error) (*etcd.Database, error) {
	member, err := j.Etcd()
	if err != nil {
		return nil, err
	}
	file, err := scratchFile(j.View)
	if err != nil {
		return nil, err
	}
	if err = checkRoom(j.View, 2); err == nil {
		err = take(member, ctx, file)
	}
	if err == nil {
		err = verifySnapshot(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return etcd.OpenDatabase(file)
}

func verifySnapshot(file *os.File) error {
	size, err := file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = copyVerified(io.Discard, io.NewSectionReader(file, 0, size), size)
	}
	if err != nil {
		return fmt.Errorf("etcd's snapshot is damaged, and was not uploaded: %w", err)
	}
	return nil
}

// store uploads a database as the backup of a time.
func (j *Job) store(ctx context.Context, db *etcd.Database, at time.Time, beforeUpgrade bool) (Entry, error) {
	file, err := scratchFile(j.View)
	if err != nil {
		return Entry{}, err
	}
	defer func() { _ = file.Close() }()
	entry := Entry{ClusterID: j.ClusterID, Time: at.UTC().Truncate(time.Second)}
	archive, err := j.pack(ctx, db, entry.Time, file)
	if err != nil {
		return Entry{}, err
	}
	entry.Size, archive.beforeUpgrade = archive.size, beforeUpgrade
	if err := j.Bucket.objects.Upload(ctx, entry.object(), io.NewSectionReader(file, 0, entry.Size), archive.metadata()); err != nil {
		return Entry{}, err
	}
	return j.Bucket.readBack(ctx, entry, archive.sum)
}

// packed describes an archive that has been written and verified.
type packed struct {
	content
	size int64
	sum  []byte
}

// pack writes a database into an empty file as an archive, if it holds this cluster's data.
func (j *Job) pack(ctx context.Context, db *etcd.Database, at time.Time, file *os.File) (packed, error) {
	identity, err := j.Identity()
	if err != nil {
		return packed{}, err
	}
	if identity, err = identity.Match(ctx, db); err != nil {
		return packed{}, fmt.Errorf("no backup was taken: %w", err)
	}
	revision, err := db.Revision()
	if err != nil {
		return packed{}, err
	}
	settings, err := j.Settings(ctx)
	if err != nil {
		return packed{}, err
	}
	// During an upgrade, the installed programs are ahead of the cluster.
	if text, err := etcd.ClusterConfiguration(ctx, db); err == nil {
		if running, err := kubeadm.ParseCluster([]byte(text)); err == nil {
			settings.Kubernetes = cmp.Or(running.KubernetesVersion, settings.Kubernetes)
		}
	}
	about, hash := manifest{formatVersion, at, identity.CAHash, identity.UID, settings}, sha256.New()
	if err := writeArchive(io.MultiWriter(file, hash), about, j.View, db.WriteSnapshot); err != nil {
		return packed{}, fmt.Errorf("make the backup: %w", err)
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return packed{}, err
	}
	if _, _, err := readArchive(file, size, io.Discard); err != nil {
		return packed{}, fmt.Errorf("the new backup is damaged, and was not kept: %w", err)
	}
	return packed{content{revision: revision, caHash: identity.CAHash}, size, hash.Sum(nil)}, nil
}

// readBack deletes an upload that differs from what was sent. One that can't be read stays: S3 has
// checked its checksum, and there may never be another chance to take it.
func (b *Bucket) readBack(ctx context.Context, entry Entry, sent []byte) (Entry, error) {
	stored := sha256.New()
	if _, err := b.objects.Download(ctx, entry.object(), stored); err != nil {
		return entry, fmt.Errorf("the backup %s is uploaded, but could not be read back: %w", entry.Name(), err)
	}
	if !bytes.Equal(stored.Sum(nil), sent) {
		return Entry{}, errors.Join(errors.New("the backup came back from S3 changed"), b.objects.Delete(ctx, entry.object()))
	}
	return entry, nil
}
