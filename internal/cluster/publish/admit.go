package publish

import (
	"cmp"
	"context"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Upgrade returns the version of Kubernetes that the new spec installs on running nodes, or "". As for the
// steward, only an edit of the version counts: after an upgrade by hand, the spec may name an older one.
func (c Change) Upgrade() string {
	if c.NewCluster || c.New.Adopt || c.New.Reconcile.Mode == spec.Report {
		return ""
	}
	account, wanted := c.Standing.Account, c.New.Kubernetes.Version
	before, accounted := account.Find(account.ControlPlanes.Revision)
	if !accounted {
		before.Kubernetes = cmp.Or(c.Old, c.New).Kubernetes.Version
	}
	if wanted == before.Kubernetes && wanted != account.Upgrade {
		return ""
	}
	return wanted
}

// Running returns the cluster's versions. Without an account they are unknown, since the published spec's
// version may never have been installed. The kubelets' versions are in the status tags, if EC2 may be asked.
func (c Change) Running(ctx context.Context) revision.Running {
	planes := c.Standing.Account.ControlPlanes
	running := revision.Running{Kubernetes: planes.Kubernetes, Etcd: planes.Etcd}
	if revision.MinorSteps(planes.Kubernetes, c.New.Kubernetes.Version) <= 0 {
		return running
	}
	instances, _ := c.Instances(ctx, c.New.Name) // the steward checks the kubelets in any case
	for _, instance := range instances {
		status, _ := ec2.ParseStatus(instance.Tags[ec2.StatusTag])
		kubelet := revision.Plain(status.Runs.Kubelet)
		if instance.State == ec2.Running && status.State == ec2.StatusReady && (running.OldestKubelet == "" || revision.Older(kubelet, running.OldestKubelet)) {
			running.OldestKubelet = kubelet
		}
	}
	return running
}

// admit refuses what the steward would. The new spec has passed validation, which leaves nothing of
// revision.Admit but the fields that can't change.
func (c Change) admit(ctx context.Context) error {
	if inForce := cmp.Or(c.Standing.InForce(), c.Old); inForce != nil {
		if err := spec.Immutable(inForce, c.New); err != nil {
			return err
		}
	}
	if version := c.Upgrade(); version != "" {
		return revision.CheckUpgrade(c.Running(ctx), version, c.New)
	}
	tag, inForce := kubeadm.EtcdTag(c.New.Kubernetes.ClusterConfiguration), c.Standing.InForce()
	if inForce == nil || c.New.Adopt || tag == kubeadm.EtcdTag(inForce.Kubernetes.ClusterConfiguration) {
		return nil
	}
	return revision.CheckEtcdStep(c.Standing.Account.ControlPlanes.Etcd, revision.Plain(tag))
}
