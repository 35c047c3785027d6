package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// ControlPlane is the control plane that this machine is, or is to be.
type ControlPlane interface {
	// CheckDown returns an error while a cluster with this CA answers.
	CheckDown(ctx context.Context, caHash string) error
	// Stop stops the kubelet and its containers.
	Stop(context.Context, *host.Machine) error
	// BeginRestore has the daemon run the restore again, should it be cut off from here on.
	BeginRestore(*host.Machine) error
	// Revive has the daemon build a control plane around the PKI and the data that are in place.
	Revive(*host.Machine) error
}

// Restore makes this machine the one control plane of an existing cluster. Its caller holds the
// machine's lock. Every check that can refuse the restore comes before its claim in SSM. A restore
// that is interrupted after the claim can be run again. What it replaces is set aside, never deleted.
type Restore struct {
	Machine    *host.Machine
	Rendezvous *rendezvous.Records
	Self       rendezvous.Candidate
	Plane      ControlPlane
	// HasMember says that the machine has been given an etcd member, by a restore or otherwise, and
	// Joined that its control plane has also started.
	HasMember, Joined bool
	// Identity returns whose data this machine's own should be.
	Identity func() (etcd.Identity, error)
	Settings Settings
	// Unversioned says that the node has its version of Kubernetes from its image or the agent's pin,
	// since neither the spec nor the cluster names one.
	Unversioned bool
	EtcdImage   string
	Say         func(string)
}

// FromBucket restores the backup named ID/TIME, or the latest of an ID, by default the cluster's own.
func (r *Restore) FromBucket(ctx context.Context, bucket *Bucket, name string) error {
	m := r.Machine
	if r.hasOwnData() {
		return fault.Fail("this control plane has etcd data of its own, which a restore would replace").
			Hint("restore on a new instance; or, if this one has only lost quorum: agent restore --from-local")
	}
	// This comes first, because a control plane takes a last backup as it shuts down.
	if err := r.awaitOthersTerminated(ctx); err != nil {
		return err
	}
	entry, err := bucket.choose(ctx, name, r.Rendezvous.ID())
	if err != nil {
		return err
	}

	defer func() { _ = clearStage(m) }()
	r.Say("fetching " + bucket.URL(entry))
	about, files, err := fetch(ctx, m, bucket, entry)
	if err != nil {
		return err
	}
	return r.asNewMember(ctx, entry.Name(), about, files)
}

// accepts refuses a backup that doesn't fit, and one whose restore would be an upgrade that nobody asked for.
func (r *Restore) accepts(about manifest) error {
	if r.Unversioned && revision.MinorSteps(about.Kubernetes, r.Settings.Kubernetes) > 0 {
		return fault.Fail("the backup is of Kubernetes %s, and this node has %s, which the spec doesn't ask for", about.Kubernetes, r.Settings.Kubernetes).
			Hint("set kubernetes.version to %s, and then: agent publish FILE", revision.Plain(about.Kubernetes))
	}
	return about.fits(r.Settings)
}

// hasOwnData reports whether the machine has etcd data other than that of a restore which is unfinished.
func (r *Restore) hasOwnData() bool {
	unfinished := r.Machine.Exists(NotePath) && !r.Joined
	return r.Machine.Exists(kubeadm.EtcdMemberDir) && !unfinished
}

// asNewMember restores a staged backup, with its PKI, on a machine that has no data of its own.
func (r *Restore) asNewMember(ctx context.Context, from string, about manifest, files sharedPKI) error {
	if err := r.accepts(about); err != nil {
		return err
	}
	record, exists, err := r.Rendezvous.Record(ctx)
	if err != nil {
		return err
	} else if exists && record.CAHash != about.CAHash {
		return anotherCluster(record)
	}
	if err := r.prepare(ctx, about.CAHash); err != nil {
		return err
	}
	return r.install(from, about.Created, files)
}

// prepare does all that comes between staging a backup and installing it. It stops the control plane last.
func (r *Restore) prepare(ctx context.Context, caHash string) error {
	if err := r.Plane.CheckDown(ctx, caHash); err != nil {
		return err
	}
	if err := r.unpack(ctx); err != nil {
		return err
	}
	if err := r.claim(ctx, caHash); err != nil {
		return err
	}
	return r.Plane.Stop(ctx, r.Machine)
}

// asLastSurvivor returns whose data this control plane holds, once its PKI is whole and no other is left.
func (r *Restore) asLastSurvivor(ctx context.Context) (identity etcd.Identity, err error) {
	if err := pki.VerifyShared(r.Machine); err != nil {
		return identity, err
	}
	if identity, err = r.Identity(); err != nil {
		return identity, err
	}
	return identity, r.awaitOthersTerminated(ctx)
}

// FromLocal restores from this member's own database. hasQuorum asks its etcd.
func (r *Restore) FromLocal(ctx context.Context, hasQuorum func(context.Context) bool) error {
	m := r.Machine
	if !r.HasMember || !m.Exists(etcd.DatabasePath) {
		return fault.Fail("this machine has no etcd data of a control plane that has joined").
			Hint("run this on a surviving control plane, or restore from a backup: agent restore")
	}
	if hasQuorum(ctx) {
		return fault.Fail("etcd has quorum, so there is nothing to restore").Hint("see what is wrong: agent status")
	}
	identity, err := r.asLastSurvivor(ctx)
	if err != nil {
		return err
	}
	if err := r.Plane.CheckDown(ctx, identity.CAHash); err != nil {
		return err
	}

	defer func() { _ = clearStage(m) }()
	r.Say("stopping the control plane")
	if err := r.Plane.Stop(ctx, m); err != nil {
		return err
	}
	if err := stageDatabase(m); err != nil {
		return err
	}
	if err := checkStaged(ctx, m, identity); err != nil {
		return fault.Fail("%w", err).Hint("put the cluster's data back in %s, or restore a backup on a new instance", kubeadm.EtcdDataDir)
	}
	if err := r.unpack(ctx); err != nil {
		return err
	}
	if err := r.claim(ctx, identity.CAHash); err != nil {
		return err
	}
	return r.install("this node's own data", time.Time{}, nil)
}

func stageDatabase(m *host.Machine) error {
	db, err := os.Open(m.Path(etcd.DatabasePath))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	staged, err := createStage(m)
	if err != nil {
		return err
	}
	_, err = io.Copy(staged, db)
	return errors.Join(err, staged.Close())
}

// awaitOthersTerminated checks that every other control plane is terminated. It keeps asking for long
// enough that an instance which EC2 no longer lists can count as terminated.
func (r *Restore) awaitOthersTerminated(ctx context.Context) (err error) {
	const pace = 2 * time.Second
	r.Say("checking that the other control planes are terminated")
	deadline := time.Now().Add(ec2.OmissionSpan + pace)
	interrupted := wait.PollUntilContextCancel(ctx, pace, true, func(ctx context.Context) (bool, error) {
		err = r.Rendezvous.MayRestore(ctx, r.Self)
		return !errors.Is(err, rendezvous.ErrNotTerminated) || time.Now().After(deadline), nil
	})
	return cmp.Or(err, interrupted)
}

// claim takes the restore claim in SSM, and commits the cluster record. Under a new cluster ID, that
// record ties the ID to the restored CA.
func (r *Restore) claim(ctx context.Context, caHash string) error {
	r.Say("claiming the restore")
	if err := r.Rendezvous.ClaimRestore(ctx, r.Self); err != nil {
		return err
	}
	record, err := r.Rendezvous.Commit(ctx, r.Self.Instance, caHash)
	if err == nil && record.CAHash != caHash {
		return anotherCluster(record)
	}
	return err
}

func anotherCluster(record rendezvous.ClusterRecord) error {
	return fault.Fail("this cluster ID belongs to a cluster with another CA, founded by %s", record.Founder).
		Hint("publish the spec with adopt: true under a new ID, and restore on a new instance; see docs/backup.md")
}
