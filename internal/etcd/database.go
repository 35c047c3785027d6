package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// DatabasePath is a member's database.
const DatabasePath = kubeadm.EtcdMemberDir + "/snap/db"

// LocalBackupPath is where a control plane of a cluster without backups keeps the one from before an
// upgrade. Like the database, it is for root alone.
const LocalBackupPath = host.StateDir + "/before-upgrade.zip"

// The layout of a database, which is the same from etcd 3.4 to 3.7. The bucket of keys holds every
// change under its revision: eight bytes, an underscore, eight more, and a t if it is a deletion.
const (
	keyBucket, alarmBucket = "key", "alarm"
	revisionLength         = 17

	clusterBucket, clusterVersionKey, downgradeKey = "cluster", "clusterVersion", "downgrade"
	metaBucket, storageVersionKey                  = "meta", "storageVersion"
)

// ErrRunning is the error for opening the database of a member that is running.
var ErrRunning = errors.New("etcd is running")

var errNotEtcd = errors.New("the file is not a database of etcd")

// Database is a snapshot, or the database of a member that has stopped. It is [Data].
type Database struct {
	file *os.File
	bolt *bbolt.DB
}

// OpenDatabase reads a database from an open file, which needs no name. The Database owns the file
// from then on, also after an error.
func OpenDatabase(file *os.File) (*Database, error) {
	bolt, err := bbolt.Open(file.Name(), 0, &bbolt.Options{
		ReadOnly: true, Timeout: time.Millisecond,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, ErrRunning
	} else if err != nil {
		return nil, fmt.Errorf("open etcd's database: %w", err)
	}
	return &Database{file, bolt}, nil
}

// OpenDatabaseAt is OpenDatabase for a file's name.
func OpenDatabaseAt(name string) (*Database, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return OpenDatabase(file)
}

// Close lets a member start on the database again.
func (d *Database) Close() { _ = d.bolt.Close() } // nothing was written

// Revision returns the revision of the latest change.
func (d *Database) Revision() (revision int64, err error) {
	err = d.changes(func(at, _ []byte) (bool, error) {
		revision = int64(binary.BigEndian.Uint64(at))
		return true, nil
	})
	return revision, err
}

// Get implements Data.
func (d *Database) Get(_ context.Context, key string) ([]byte, error) {
	return d.latest([]byte(key), bytes.Equal)
}

// Search implements Data.
func (d *Database) Search(_ context.Context, suffix string) ([]byte, error) {
	return d.latest([]byte(suffix), bytes.HasSuffix)
}

func (d *Database) latest(text []byte, matches func(key, text []byte) bool) (value []byte, err error) {
	// A change begins with its key. Looking there first saves decoding gigabytes of values.
	const head = 512
	err = d.changes(func(at, change []byte) (bool, error) {
		if !bytes.Contains(change[:min(len(change), head)], text) {
			return false, nil
		}
		var entry mvccpb.KeyValue
		if err := proto.Unmarshal(change, &entry); err != nil || !matches(entry.Key, text) {
			return false, err
		}
		if deleted := len(at) > revisionLength; !deleted {
			value = entry.Value
		}
		return true, nil
	})
	return value, err
}

// changes visits the changes, newest first, until visit says that it is done.
func (d *Database) changes(visit func(at, change []byte) (done bool, err error)) error {
	return d.bolt.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(keyBucket))
		if bucket == nil {
			return errNotEtcd
		}
		cursor := bucket.Cursor()
		for at, change := cursor.Last(); at != nil; at, change = cursor.Prev() {
			if done, err := visit(at, change); done || err != nil {
				return err
			}
		}
		return nil
	})
}

// Size returns the size that counts against etcd's quota.
func (d *Database) Size() (size int64, err error) {
	err = d.bolt.View(func(tx *bbolt.Tx) error {
		size = tx.Size()
		return nil
	})
	return size, err
}

// WriteSnapshot writes the database as etcd writes a snapshot: followed by its SHA-256.
func (d *Database) WriteSnapshot(w io.Writer) error {
	size, err := d.Size()
	if err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.CopyN(io.MultiWriter(w, hash), io.NewSectionReader(d.file, 0, size), size); err != nil {
		return err
	}
	_, err = w.Write(hash.Sum(nil))
	return err
}

// ClearAlarms removes the alarms from a copy of a database, which then no longer matches its hash.
// They are about members that a restored cluster doesn't have, but it would refuse writes for them.
func ClearAlarms(name string) error {
	return editCopy(name, func(tx *bbolt.Tx) error {
		if err := tx.DeleteBucket([]byte(alarmBucket)); err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		_, err := tx.CreateBucket([]byte(alarmBucket))
		return err
	})
}

func editCopy(name string, edit func(*bbolt.Tx) error) error {
	bolt, err := bbolt.Open(name, 0o600, &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	if err != nil {
		return fmt.Errorf("open the copy of etcd's database: %w", err)
	}
	return errors.Join(bolt.Update(edit), bolt.Close())
}
