package publish

import (
	"cmp"
	"context"
	"errors"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Standing is what a cluster runs, by its steward's account. The published spec may be one that the steward
// has refused, so a new spec is judged against this. The zero value is a cluster without an account.
type Standing struct {
	Account rendezvous.Rollout
	// Specs holds the account's target and baselines, by revision, as far as SSM has their texts.
	Specs map[string]*spec.Cluster
	// Unknown is a lasting reason for which the account or one of those texts can't be read.
	Unknown error
}

// ReadStanding reads a cluster's account, and the revisions that its nodes may run. published is the text
// of the published spec. It fails only where another try may succeed.
func ReadStanding(ctx context.Context, records *rendezvous.Records, published []byte) (Standing, error) {
	var s Standing
	tolerate := func(err error) error {
		if fault.Failed(err) || aws.Denied(err) || errors.Is(err, rendezvous.ErrNotKept) {
			s.Unknown, err = cmp.Or(s.Unknown, err), nil
		}
		return err
	}
	account, found, err := records.Rollout(ctx)
	if !found {
		err = tolerate(err)
		return s, err
	}
	s.Account, s.Specs = account, map[string]*spec.Cluster{}
	for _, name := range []string{account.ControlPlanes.Revision, account.Workers.Revision, account.Target} {
		if _, read := s.Specs[name]; read {
			continue
		}
		text, err := published, error(nil)
		if entry, kept := account.Find(name); name != revision.Name(published) {
			if err = rendezvous.ErrNotKept; kept {
				text, err = records.ReadRevision(ctx, entry)
			}
		}
		var opened *spec.Cluster
		if err == nil {
			if opened, _, err = spec.Open("revision "+name, text); err != nil {
				err = fault.Fail("%w", err)
			}
		}
		if s.Specs[name] = opened; tolerate(err) != nil {
			return Standing{}, err
		}
	}
	return s, nil
}

// InForce returns the spec that the control planes run, or nil if that is unknown.
func (s Standing) InForce() *spec.Cluster { return s.Specs[s.Account.ControlPlanes.Revision] }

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
