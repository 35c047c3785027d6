package backup

import (
	"context"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/s3"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
)

// ShutdownUnit takes a backup whenever it is stopped.
const ShutdownUnit = "nodeboot-last-backup.service"

// ShutdownService takes a backup as the machine shuts down. It is not part of the daemon, so that it
// works while that is stopped.
func ShutdownService() unit.Service {
	return unit.Service{Unit: ShutdownUnit, Files: []host.File{{Path: "/etc/systemd/system/" + ShutdownUnit, Data: []byte(`# Written by nodeboot.
[Unit]
Description=nodeboot's backup of etcd at shutdown
# Units stop in the opposite order: this one after the kubelet and etcd, and while there is a network.
After=network.target nss-lookup.target systemd-resolved.service
Before=kubelet.service nodeboot-stop-pods.service
RequiresMountsFor=/var/lib/etcd /var/lib/nodeboot
ConditionFileIsExecutable=/usr/bin/agent

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStop=/usr/bin/agent backup --at-shutdown
TimeoutStopSec=5min
SyslogIdentifier=nodeboot

[Install]
WantedBy=multi-user.target
`)}}}
}

// ErrNothingNew is the answer of TakeLast if the newest backup has all that this member has.
var ErrNothingNew = errors.New("the newest backup has all of this member's data")

// TakeLast backs up this member's own data, whether etcd has stopped or not, and with no quorum.
//
// A member can't know that it is the last: all may be shutting down at once. So each does this, unless
// the newest backup is ahead of it. A member that has long been cut off must not replace that one as
// the backup to restore.
func (j *Job) TakeLast(ctx context.Context) (Entry, error) {
	db, at, err := j.ownData(ctx)
	if err != nil {
		return Entry{}, err
	}
	defer db.Close()
	revision, err := db.Revision()
	if err != nil {
		return Entry{}, err
	}
	for {
		entries, err := j.Bucket.List(ctx, j.ClusterID)
		if err != nil {
			return Entry{}, err
		}
		best, has, err := j.Bucket.furthest(ctx, entries)
		if err != nil {
			return Entry{}, err
		}
		// If the backup gives no revision, its time decides.
		if has.revision >= revision || has.revision == 0 && best.Time.After(at) {
			return best, ErrNothingNew
		}
		if next := Newest(entries).Time.Add(time.Second); at.Before(next) {
			at = next
		}
		if entry, err := j.store(ctx, db, at, false); !errors.Is(err, s3.ErrExists) {
			return entry, err
		}
		at = at.Add(time.Second)
	}
}

// ownData returns this member's database, and the time of its last change. etcd may be stopping at
// this moment: it then serves no snapshot, and its file is free a little later.
func (j *Job) ownData(ctx context.Context) (db *etcd.Database, at time.Time, err error) {
	const tries = 4
	for range tries {
		info, errStat := j.View.Stat(etcd.DatabasePath)
		if errStat != nil {
			return nil, at, errStat
		}
		if db, err = etcd.OpenDatabaseAt(j.View.Path(etcd.DatabasePath)); !errors.Is(err, etcd.ErrRunning) {
			return db, info.ModTime(), err
		}
		if db, err = j.snapshot(ctx, Etcd.OwnSnapshot); err == nil {
			break
		}
	}
	return db, time.Now(), err
}
