package main

// This file connects backups and restores to a node.

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/etcddata"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/steps"
)

// newBackupJob returns nil if the cluster has no backups.
func newBackupJob(e *steps.Env, session *aws.Session) *backup.Job {
	settings, ok := e.Backup()
	if !ok {
		return nil
	}
	job := localBackupJob(e)
	job.Bucket = backup.NewBucket(session, settings, e.Spec.Name, e.Infrastructure.KMSKey)
	job.Retention = backup.Retention{Newest: settings.Keep, Days: settings.KeepDays}
	return job
}

// backUpBeforeUpgrade takes a fresh backup: to the bucket, or to this control plane's disk if the cluster has
// no backups. It goes by the spec that is being rolled out, which may be the one that corrects the bucket.
func backUpBeforeUpgrade(ctx context.Context, own steps.Env, session *aws.Session, target *spec.Cluster) error {
	if !state.RunsEtcd(own.View) {
		return nil // an external etcd is its owner's to back up
	}
	own.Spec = target
	return cmp.Or(newBackupJob(&own, session), localBackupJob(&own)).BeforeUpgrade(ctx)
}

// localBackupJob returns a job that has no bucket.
func localBackupJob(e *steps.Env) *backup.Job {
	return &backup.Job{
		ClusterID: e.ClusterID, View: e.View, Etcd: e.OwnEtcd, Identity: dataIdentity(e),
		Settings: func(ctx context.Context) (backup.Settings, error) { return backupSettings(ctx, e) },
	}
}

func backupSettings(ctx context.Context, e *steps.Env) (backup.Settings, error) {
	version, err := e.Join.KubeadmVersion(ctx)
	return backup.Settings{Kubernetes: version, PodCIDR: e.Spec.Kubernetes.PodCIDR, ServiceCIDR: e.Spec.Kubernetes.ServiceCIDR}, err
}

func dataIdentity(e *steps.Env) func() (etcd.Identity, error) {
	return func() (etcd.Identity, error) {
		identity, _, err := etcddata.Identity(e.View)
		return identity, err
	}
}

func newRestorer(e *steps.Env) *backup.Automatic {
	return &backup.Automatic{
		// An adopted cluster may have control planes that neither SSM nor the tags know of.
		Enabled: e.Spec.Backup.Restore == spec.RestoreAutomatic && !e.Spec.Adopt,
		Job:     e.Backups, Rendezvous: e.Rendezvous, Self: candidate(e),
		Prepare: func(ctx context.Context, m *host.Machine) (*backup.Restore, error) {
			return newRestore(ctx, e, m, func(text string) { engine.Progress(ctx, "restoring: "+text) })
		},
	}
}

func newRestore(ctx context.Context, e *steps.Env, m *host.Machine, say func(string)) (*backup.Restore, error) {
	joinState, err := state.ReadJoin(m)
	if err != nil {
		return nil, err
	}
	r := &backup.Restore{
		Machine: m, Rendezvous: e.Rendezvous, Plane: e.Join, Self: candidate(e), Identity: dataIdentity(e), Say: say,
		HasMember: slices.Contains([]state.Stage{state.Reviving, state.Seeding, state.Voting, state.Joined}, joinState.Stage),
		Joined:    joinState.Stage == state.Joined,
	}
	r.Unversioned = !r.HasMember && e.Spec.Kubernetes.Version == "" && e.Versions.Kubernetes == ""
	if r.EtcdImage, err = e.PulledEtcdImage(ctx, m); err != nil {
		return nil, err
	}
	r.Settings, err = backupSettings(ctx, e)
	// A control plane that was lost in the middle of an upgrade has left a backup of the new version, while
	// new nodes still get the old. Restoring that on the old version is no more than going back.
	if account, _, _ := e.Rendezvous.Rollout(ctx); revision.MinorSteps(r.Settings.Kubernetes, account.Upgrade) == 1 {
		r.Settings.Kubernetes = account.Upgrade
	}
	return r, err
}
