package backup

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// askEvery paces the calls to AWS of a control plane that tries to join every second.
	askEvery = 3 * time.Second
	// refusedFor is how long a backup that can't be restored isn't downloaded again.
	refusedFor = 10 * time.Minute
)

// Automatic restores a cluster with no command typed. It is not for concurrent use.
type Automatic struct {
	// Enabled is false if a person must start a restore. One that they started is still finished.
	Enabled    bool
	Job        *Job
	Rendezvous *rendezvous.Records
	Self       rendezvous.Candidate
	// Prepare returns the restore onto a machine.
	Prepare func(context.Context, *host.Machine) (*Restore, error)

	asked time.Time
	// whyNot is what kept the last look from restoring, and lastErr how its restore failed.
	whyNot, lastErr error
	// refused is the backup that gave lastErr, at refusedAt.
	refused   Entry
	refusedAt time.Time
}

// IfLost restores the newest backup if every earlier control plane is terminated and the endpoint is
// silent. If the cluster is not known to be lost, or has no backup, it returns false and no error.
func (a *Automatic) IfLost(ctx context.Context, m *host.Machine) (restored bool, err error) {
	if !a.Enabled || m.Exists(kubeadm.EtcdMemberDir) {
		return false, nil
	}
	if time.Since(a.asked) >= askEvery {
		restored, a.lastErr = a.try(ctx, m)
		a.asked = time.Now()
	}
	return restored, a.lastErr
}

func (a *Automatic) try(ctx context.Context, m *host.Machine) (bool, error) {
	if a.whyNot = a.Rendezvous.Lost(ctx, a.Self); a.whyNot != nil {
		return false, nil
	}
	entries, err := a.Job.Bucket.List(ctx, a.Rendezvous.ID())
	newest := Newest(entries)
	if newest.Time.IsZero() {
		a.whyNot = fault.Wait("%s has no backup of the cluster ID %s", a.Job.Bucket, a.Rendezvous.ID()).
			Hint("see sudo agent backup --list; to build a new, empty cluster: agent publish --new-cluster")
		return false, err
	}
	if newest == a.refused && time.Since(a.refusedAt) < refusedFor && a.lastErr != nil {
		return false, a.lastErr
	}
	switch err := a.restore(ctx, m, ""); {
	case errors.Is(err, rendezvous.ErrClaimed):
		return false, nil
	case fault.Failed(err):
		a.refused, a.refusedAt = newest, time.Now()
		return false, err
	default:
		return err == nil, err
	}
}

// WhyNot returns what kept IfLost from restoring when it last looked, or nil.
func (a *Automatic) WhyNot() error { return a.whyNot }

// Salvage is for a learner whose voters are gone. If the cluster is lost, it calls stop to stop the learner,
// and backs up its data if that is ahead of the newest backup. The learner's files are then of no more use.
func (a *Automatic) Salvage(ctx context.Context, stop func() error) (lost bool, err error) {
	if !a.Enabled || a.Rendezvous.MayRestore(ctx, a.Self) != nil || a.Self.Traces.EndpointAnswers(ctx) {
		return false, nil
	}
	if err := stop(); err != nil {
		return false, err
	}
	_, err = a.Job.TakeLast(ctx)
	if hasNothing := errors.Is(err, ErrNothingNew) || errors.Is(err, etcd.ErrForeignData) || errors.Is(err, fs.ErrNotExist); hasNothing {
		return true, nil
	}
	return err == nil, err
}

// Resume runs a restore again that was cut off, from the same backup.
func (a *Automatic) Resume(ctx context.Context, m *host.Machine) error {
	restore, _ := readNote(m)
	return a.restore(ctx, m, restore.Backup)
}

func (a *Automatic) restore(ctx context.Context, m *host.Machine, name string) error {
	r, err := a.Prepare(ctx, m)
	if err != nil {
		return err
	}
	if path.IsAbs(name) {
		return r.fileOnNewInstance(ctx, name)
	}
	return r.FromBucket(ctx, a.Job.Bucket, name)
}
