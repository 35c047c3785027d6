package identity

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// This file decides which revision is in force on the node.

const (
	// A steward reads the published spec within noticeWithin, and rewrites the account of a rollout that
	// is going within accountLasts. After that, the cluster is taken to have no steward.
	noticeWithin = 30 * time.Second
	accountLasts = 10 * time.Minute
)

// readSpec reads what SSM has, and sets the answer's spec to the one in force.
func (r Resolver) readSpec(ctx context.Context, v host.View, a *Answer, member membership) error {
	published, damage, err := r.readPublished(ctx, a, member)
	settled := a.Spec != nil && state.HasJoined(v)
	if err != nil || damage != nil && settled {
		return cmp.Or(err, damage)
	}
	if !settled || !bytes.Equal(published.Text, a.Saved.Spec) {
		account, found, err := r.account(ctx, *a, member.ClusterID == "")
		switch {
		case err != nil:
		case settled && (found || v.Exists(state.TurnPath)): // it stays as it is until its turn
			_, err = r.admit(*a, published.Text)
			a.Ahead = aheadOf(published, account)
		case found:
			err = r.takeBaseline(ctx, a, published, account)
		case damage != nil:
			err = damage
		default: // no steward rolls revisions out: the cluster is new, or its agents are older
			err = r.takeText(a, published.Text)
			if version := state.ClusterVersion(v); version != "" && err == nil && !settled && a.Spec.Kubernetes.Version == "" {
				a.Leave.Versions = revision.Versions{Kubernetes: version, Kubelet: version}
			}
		}
		if err != nil {
			return err
		}
	}
	if bytes.Equal(published.Text, a.Saved.Spec) {
		a.Saved.Revision = published.Digest
	}
	return nil
}

// readPublished returns damage, and no text, if only the spec itself can't be read.
func (r Resolver) readPublished(ctx context.Context, a *Answer, member membership) (stored rendezvous.Spec, damage, err error) {
	saved := &a.Saved
	known := rendezvous.Spec{Text: saved.Spec, ID: saved.ClusterID, Digest: saved.Revision, Infrastructure: saved.Infrastructure}
	stored, damage = rendezvous.New(r.Parameters, saved.Prefix).ReadSpec(ctx, known)
	switch {
	case errors.Is(damage, rendezvous.ErrNoID) && member.ClusterID != "":
		return stored, nil, fault.Wait("SSM has lost %s/id", saved.Prefix).Hint("put it back: terraform apply, or agent publish FILE --id %s", member.ClusterID)
	case stored.ID == "":
		return stored, nil, damage
	case member.ClusterID != "" && stored.ID != member.ClusterID:
		return stored, nil, fault.Fail("%s now describes cluster ID %s, and this node belongs to %s", saved.Prefix, stored.ID, member.ClusterID).
			Hint("if that was a mistake: agent publish FILE --id %s; if not, the cluster has been replaced, so replace this instance too", member.ClusterID)
	}
	saved.ClusterID, saved.Infrastructure = stored.ID, stored.Infrastructure
	a.Infrastructure, err = rendezvous.ParseInfrastructure(saved.Prefix, stored.Infrastructure)
	return stored, damage, err
}

func (r Resolver) records(a Answer) *rendezvous.Records {
	return rendezvous.New(r.Parameters, a.Saved.Prefix).Records(a.Saved.ClusterID)
}

// account reads the steward's account of rollouts. It finds none if the node's IAM policy allows only the
// join data.
func (r Resolver) account(ctx context.Context, a Answer, joining bool) (rendezvous.Rollout, bool, error) {
	read := r.records(a).Rollout
	if joining {
		read = r.records(a).RolloutAhead
	}
	account, found, err := read(ctx)
	if aws.Denied(err) {
		return account, false, nil
	}
	return account, found, err
}

func aheadOf(published rendezvous.Spec, account rendezvous.Rollout) Ahead {
	name := revision.Name(published.Text)
	return Ahead{
		Revision: name, Completed: account.Seen == name && account.Phase == rendezvous.Done,
		Unattended: account.Seen != name && time.Since(published.Published) > noticeWithin ||
			account.Phase == rendezvous.Going && time.Since(account.Written) > accountLasts,
	}
}

// admit opens a spec, and refuses one that the node can't take after the one that it has.
func (r Resolver) admit(a Answer, text []byte) (revision.Opened, error) {
	place := a.Saved.Prefix + "/spec"
	next, err := r.Open.Open(place, text)
	switch {
	case err != nil:
	case next.Spec.Name != a.Saved.Cluster:
		err = fault.Fail("%s is the spec of cluster %q, and this instance belongs to %q", place, next.Spec.Name, a.Saved.Cluster).
			Hint("correct the spec, then: agent publish FILE")
	case a.Spec != nil:
		err = revision.Admit(a.Revision(), next)
	}
	return next, err
}

func (r Resolver) takeText(a *Answer, text []byte) error {
	if a.Spec != nil && bytes.Equal(text, a.Saved.Spec) {
		return nil
	}
	next, err := r.admit(*a, text)
	if err == nil {
		a.take(next)
	}
	return err
}

// takeBaseline gives a new node the last revision and versions that have worked for its role.
func (r Resolver) takeBaseline(ctx context.Context, a *Answer, published rendezvous.Spec, account rendezvous.Rollout) error {
	// A profile that the workers' baseline lacks is new, and has no nodes to be proven on.
	next, role, err := r.openFor(ctx, *a, published, account, account.Workers.Revision)
	if role != spec.Worker {
		next, role, err = r.openFor(ctx, *a, published, account, account.ControlPlanes.Revision)
	}
	name, lost := revision.Name(published.Text), errors.Is(err, rendezvous.ErrNotKept)
	if published.Text != nil && next.Name() != name && (lost || role != spec.Worker) {
		// With no steward, the published spec may be the correction that lets a control plane bring the cluster back.
		newest, newRole, _ := r.openFor(ctx, *a, published, account, name)
		switch unattended := aheadOf(published, account).Unattended; {
		case newRole != "" && next.Spec != nil && revision.Admit(next, newest) != nil: // a steward would refuse it
		case newRole == spec.ControlPlane && (unattended || lost):
			next, role, err = newest, newRole, nil
		case newRole == spec.ControlPlane && account.Seen != name:
			return fault.Wait("revision %s has only just been published, and the steward has yet to see it", name)
		case newRole != "" && role == "" && !lost:
			return fault.Wait("this instance's profile is new in revision %s, which the control planes have yet to take", name).
				Hint("see how far that is: agent rollout status %s", a.Saved.Cluster)
		}
	}
	if err != nil {
		return err
	}
	a.take(next)
	a.Leave.Versions = revision.Versions{Kubernetes: account.Workers.Kubernetes, Kubelet: account.Workers.Kubernetes}
	if planes := account.ControlPlanes; role == spec.ControlPlane {
		a.Leave.Versions = revision.Versions{Kubernetes: planes.Kubernetes, Kubelet: planes.Kubernetes, Etcd: planes.Etcd, Issuers: planes.Issuers}
	}
	return nil
}

// openFor opens a revision, and returns the role that it gives this instance.
func (r Resolver) openFor(ctx context.Context, a Answer, published rendezvous.Spec, account rendezvous.Rollout, name string) (revision.Opened, spec.Role, error) {
	text, err := r.text(ctx, a, published, account, name)
	if err != nil {
		return revision.Opened{}, "", err
	}
	opened, err := r.admit(a, text)
	if err != nil {
		return revision.Opened{}, "", err
	}
	profile, err := opened.Spec.Select(a.Tags, a.fileProfile)
	return opened, profile.Role, err
}

func (r Resolver) text(ctx context.Context, a Answer, published rendezvous.Spec, account rendezvous.Rollout, name string) ([]byte, error) {
	if revision.Name(published.Text) == name {
		return published.Text, nil
	}
	entry, listed := account.Find(name)
	if !listed {
		return nil, fault.Wait("%w: %s", rendezvous.ErrNotKept, name)
	}
	return r.records(a).ReadRevision(ctx, entry)
}

// Follow returns the answer as the node's record of turns has it now. It asks AWS nothing.
func (r Resolver) Follow(v host.View, a Answer) (Answer, error) {
	turns, err := state.ReadTurns(v)
	if err != nil {
		return a, err
	}
	if state.HasJoined(v) {
		a.Leave = turns.Leave()
	}
	inForce := turns.InForce()
	if inForce.Spec == nil || bytes.Equal(inForce.Spec, a.Saved.Spec) {
		return a, nil
	}
	opened, err := r.Open.Open(state.TurnPath, inForce.Spec)
	if err != nil {
		return a, err
	}
	if a.take(opened); a.Ahead.Revision == opened.Name() {
		a.Ahead = Ahead{}
	}
	a.Saved.Profile = inForce.Profile
	a.Profile, err = a.Spec.Profile(inForce.Profile)
	return a, err
}

// On returns the answer that the node would have on another revision.
func (r Resolver) On(ctx context.Context, a Answer, name string) (Answer, error) {
	if revision.Name(a.Saved.Spec) == name {
		return a, nil
	}
	inUse, role := a.Config(r.Instance).Proxy(), a.Profile.Role
	var text []byte
	err := throughProxyOrWithout(ctx, inUse, true, func(ctx context.Context) (err error) {
		if a.Tags, err = r.tags(ctx); err != nil && !errors.Is(err, ec2.ErrUntagged) {
			return err
		}
		// The revision may be one of the history, so a published spec that can't be read is no error yet.
		published, _ := rendezvous.New(r.Parameters, a.Saved.Prefix).ReadSpec(ctx, rendezvous.Spec{})
		account, _, err := r.account(ctx, a, false)
		if err == nil {
			text, err = r.text(ctx, a, published, account, name)
		}
		return err
	})
	if err != nil {
		return a, err
	}
	opened, err := r.Open.Open("revision "+name, text)
	if err != nil {
		return a, err
	}
	a.take(opened)
	if err := a.selectProfile(role); err != nil {
		return a, fault.Fail("%w", err)
	}
	if err := r.tryNewProxy(ctx, a, inUse); err != nil {
		return a, fault.Fail("%w", err)
	}
	return a, nil
}
