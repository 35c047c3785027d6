package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// backups: S3 holds a recent copy of etcd and the PKI, and no more copies than the spec keeps.
func backups(n *Node) engine.Step {
	bucket, err := n.Bucket()
	if err != nil {
		return idleStep("backup", "not enabled")
	}
	settings := n.Spec.Backup
	schedule := &backup.Schedule{Bucket: bucket, ClusterID: n.ClusterID, Interval: settings.Interval, Keep: settings.Keep, Take: n.Backup}
	return engine.Step{
		Name:     "backup",
		Mode:     engine.Duty,
		Advisory: true,
		Every:    min(settings.Interval/10, time.Minute),
		Patience: 5 * time.Minute, // each try costs etcd a snapshot
		Check:    schedule.Check,
		Apply:    schedule.Apply,
	}
}

// Bucket returns where the cluster's backups are, if the spec has them.
func (n *Node) Bucket() (*backup.Bucket, error) {
	if n.Spec.Backup == nil {
		return nil, fault.Fail("the spec has no backup section").Hint("add backup.bucket; see docs/backup.md")
	}
	return backup.NewBucket(n.AWS, *n.Spec.Backup, n.Spec.Name), nil
}

// Backup takes one now.
func (n *Node) Backup(ctx context.Context, m *host.Machine) (backup.Entry, error) {
	if !n.ControlPlane() || !m.Exists(kubeadm.EtcdDataDir+"/member") {
		return backup.Entry{}, fault.Fail("this node runs no etcd").Hint("run this on a control plane that has joined")
	}
	bucket, err := n.Bucket()
	if err != nil {
		return backup.Entry{}, err
	}
	client, err := etcd.New(m, n.Instance.PrivateIP)
	if err != nil {
		return backup.Entry{}, err
	}
	cluster, err := n.backupFacts(ctx, m)
	if err != nil {
		return backup.Entry{}, err
	}
	return bucket.Take(ctx, m, backup.Source{ClusterID: n.ClusterID, Cluster: cluster, Snapshot: client.Snapshot})
}

func (n *Node) backupFacts(ctx context.Context, v host.View) (backup.Cluster, error) {
	version, err := artifact.Kubeadm("").Installed(ctx, v)
	return backup.Cluster{Kubernetes: version, PodCIDR: n.Spec.Kubernetes.PodCIDR, ServiceCIDR: n.Spec.Kubernetes.ServiceCIDR}, err
}
