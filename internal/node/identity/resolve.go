package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// awsPatience is how long a member of a cluster waits for AWS before it goes on with what it kept.
	awsPatience = 8 * time.Second
	// tagPatience is how long after boot an instance with no tags at all is taken to have none.
	tagPatience = time.Minute
)

// Resolver finds an instance's cluster, spec, profile and name. It writes nothing.
type Resolver struct {
	Instance   imds.Instance
	IMDS       *imds.Client
	EC2        *ec2.Client
	Parameters ssm.Parameters
}

// Standing is what the disk shows of a cluster that this node has joined, or begun to.
// Whatever AWS says later, these stay.
type Standing struct {
	ClusterID string
	Role      spec.Role
	NodeName  string
}

// Answer is who this node is, and what is asked of it.
type Answer struct {
	Kept    Kept
	Spec    *spec.Cluster
	Profile spec.Profile
	Tags    map[string]string
	// Stale says why the answer is the kept one, and not what AWS holds now.
	Stale error
}

// Resolve asks AWS. If that fails, or gives what a running node can't take, a member of a cluster
// gets its last good answer.
func (r Resolver) Resolve(ctx context.Context, v host.View, standing Standing) (Answer, error) {
	kept, err := ReadKept(v, r.Instance.ID)
	if err != nil {
		return Answer{}, err
	}
	last, ok := reopen(kept)
	if !ok || standing.ClusterID == "" {
		return r.ask(ctx, v, Answer{Kept: Kept{NodeName: kept.NodeName}}, standing)
	}
	ctx, cancel := context.WithTimeout(ctx, awsPatience)
	defer cancel()
	answer, err := r.ask(ctx, v, last, standing)
	if err != nil {
		last.Stale = err
		return last, nil
	}
	return answer, nil
}

func reopen(kept Kept) (Answer, bool) {
	cluster, err := spec.Parse(KeptPath, kept.Spec)
	if err != nil {
		return Answer{}, false
	}
	profile, err := cluster.Profile(kept.Profile)
	return Answer{Kept: kept, Spec: cluster, Profile: profile}, err == nil
}

func (r Resolver) ask(ctx context.Context, v host.View, last Answer, standing Standing) (Answer, error) {
	config, err := ReadConfig(v)
	if err != nil {
		return Answer{}, err
	}
	// Even with the file complete, a tag may overrule its profile, and tags can come late.
	fileWillDo := config.Cluster != "" && (last.Spec != nil || !justBooted(v))
	a := Answer{Kept: last.Kept, Spec: last.Spec}
	if a.Tags, err = r.tags(ctx); err != nil && (!errors.Is(err, ec2.ErrUntagged) || !fileWillDo) {
		return Answer{}, err
	}
	if last.Spec == nil {
		if a.Kept.Cluster, a.Kept.Prefix, err = config.Locate(a.Tags); err != nil {
			return Answer{}, err
		}
	}
	if err := r.readSpec(ctx, &a, standing); err != nil {
		return Answer{}, err
	}
	if a.Profile, err = a.Spec.Select(a.Tags, config.Profile); err != nil {
		return Answer{}, err
	}
	if was := cmp.Or(standing.Role, last.Profile.Role); was != "" && was != a.Profile.Role {
		return Answer{}, fault.Fail("profile %s makes this node a %s, but it joined as a %s", a.Profile.Name, a.Profile.Role, was).
			Hint("undo that change to the tags or the spec; a role changes only by replacing the instance")
	}
	a.Kept.InstanceID, a.Kept.Profile = r.Instance.ID, a.Profile.Name
	if a.Kept.NodeName = cmp.Or(standing.NodeName, a.Kept.NodeName); a.Kept.NodeName == "" {
		a.Kept.NodeName, err = r.name(ctx, a)
	}
	return a, err
}

func (r Resolver) tags(ctx context.Context) (map[string]string, error) {
	tags, err := r.IMDS.Tags(ctx)
	if errors.Is(err, imds.ErrNoTags) {
		tags, err = r.EC2.Tags(ctx, r.Instance.ID)
	}
	// The agent's own tag doesn't show that the others have arrived.
	if delete(tags, ec2.StatusTag); err == nil && len(tags) == 0 {
		return nil, ec2.ErrUntagged
	}
	return tags, err
}

func justBooted(v host.View) bool {
	uptime, known := host.Uptime(v)
	return known && uptime < tagPatience
}

// readSpec brings a's spec up to date with SSM.
func (r Resolver) readSpec(ctx context.Context, a *Answer, standing Standing) error {
	k := &a.Kept
	stored, err := rendezvous.New(r.Parameters, k.Prefix).ReadSpec(ctx, rendezvous.Spec{Text: k.Spec, ID: k.ClusterID, Revision: k.Revision})
	if err != nil {
		return err
	}
	if standing.ClusterID != "" && stored.ID != standing.ClusterID {
		return fault.Fail("%s now describes cluster ID %s, and this node belongs to %s", k.Prefix, stored.ID, standing.ClusterID).
			Hint("replace this instance, or have it leave its cluster: agent reset")
	}
	if a.Spec != nil && stored.Revision == k.Revision {
		return nil
	}
	place := k.Prefix + "/spec"
	next, err := spec.Parse(place, stored.Text)
	if err == nil && next.Name != k.Cluster {
		err = fmt.Errorf("%s is the spec of cluster %q, and this instance belongs to %q", place, next.Name, k.Cluster)
	}
	if err == nil && a.Spec != nil {
		err = spec.Immutable(a.Spec, next)
	}
	if err != nil {
		return fault.Fail("%w", err).Hint("correct the spec, then: agent publish FILE")
	}
	a.Spec, k.Spec, k.ClusterID, k.Revision = next, stored.Text, stored.ID, stored.Revision
	return nil
}

func (r Resolver) name(ctx context.Context, a Answer) (name string, err error) {
	instance := ec2.Instance{ID: r.Instance.ID, Tags: a.Tags}
	// IMDS has a host name too, but a custom DHCP domain makes it differ from EC2's.
	if cmp.Or(a.Profile.NodeName, spec.NameFromPrivateDNS) == spec.NameFromPrivateDNS {
		if instance, err = r.EC2.Describe(ctx, r.Instance.ID); err != nil {
			return "", err
		}
	}
	return NodeName(a.Profile.NodeName, instance)
}
