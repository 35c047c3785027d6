package backup

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
)

// BeforeUpgrade takes and verifies a backup that pruning spares for Retention.Days. With no Bucket, it
// goes to etcd.LocalBackupPath, where it replaces the last one only once it is whole.
func (j *Job) BeforeUpgrade(ctx context.Context) error {
	if j.Bucket != nil {
		_, err := j.take(ctx, true)
		return err
	}
	if err := engine.MayWrite(ctx); err != nil {
		return err
	}
	// The name is fixed, so that what a crash leaves is removed by the next try.
	partial := j.View.Path(etcd.LocalBackupPath + ".partial")
	_ = os.Remove(partial) // if it stays, creating it fails
	at := time.Now().UTC().Truncate(time.Second)
	db, err := j.snapshot(ctx, Etcd.Snapshot)
	if err != nil {
		return err
	}
	defer db.Close()
	file, err := os.OpenFile(partial, os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial) }()
	_, err = j.pack(ctx, db, at, file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial, j.View.Path(etcd.LocalBackupPath)); err != nil {
		return err
	}
	dir, err := os.Open(j.View.Path(host.StateDir))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
