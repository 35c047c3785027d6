package identity

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// awsTimeout is how long a member of a cluster waits for AWS before it goes on with what it saved.
	awsTimeout = 8 * time.Second
	// tagDelay is how long after boot an instance's tags may still be on their way.
	tagDelay = time.Minute
)

// Resolver finds an instance's cluster, spec, profile and name. It writes nothing.
type Resolver struct {
	Instance   imds.Instance
	IMDS       Tagger
	AWS        *aws.Session
	EC2        *ec2.Client
	Parameters ssm.Parameters
	Open       revision.Opener
}

// Tagger is the part of IMDS that a Resolver uses.
type Tagger interface {
	Tags(context.Context) (map[string]string, error)
}

// NewResolver asks IMDS which instance this is, and refuses a disk that is another instance's.
func NewResolver(ctx context.Context, v host.View, metadata *imds.Client, open revision.Opener) (*Resolver, error) {
	instance, err := metadata.Identity(ctx)
	if err != nil {
		return nil, err
	}
	joinState, err := state.ReadJoin(v)
	if err == nil {
		err = joinState.BelongsTo(instance.ID)
	}
	if err != nil {
		return nil, err
	}
	session, err := aws.OnInstance(ctx, instance.Region, metadata)
	if err != nil {
		return nil, err
	}
	return &Resolver{Instance: instance, IMDS: metadata, Open: open, AWS: session, EC2: ec2.New(session), Parameters: ssm.WithBackoff(ssm.New(session))}, nil
}

// Resolve asks AWS, and returns the node's answer on the revision that is in force on it. If AWS fails,
// or has a spec that a running node can't take, a member of a cluster gets its last good answer.
func (r Resolver) Resolve(ctx context.Context, v host.View) (Answer, error) {
	member, err := readMembership(v)
	if err != nil {
		return Answer{}, err
	}
	saved, err := ReadSaved(v, r.Instance.ID)
	if err != nil {
		return Answer{}, err
	}
	last, ok := r.reopen(saved)
	var inUse proxy.Settings
	if ok {
		if last, err = r.Follow(v, last); err != nil {
			return Answer{}, err
		}
		inUse = last.Config(r.Instance).Proxy()
	}
	joined := ok && member.ClusterID != ""
	if !joined {
		last, ctx = Answer{Saved: Saved{NodeName: saved.NodeName}}, ssm.Sparingly(ctx)
	}

	var answer Answer
	err = throughProxyOrWithout(ctx, inUse, joined, func(ctx context.Context) (err error) {
		answer, err = r.ask(ctx, v, last, member)
		return err
	})
	if err == nil && joined {
		err = r.tryNewProxy(ctx, answer, inUse)
	}
	if err != nil && joined {
		last.Stale = err
		answer, err = last, nil
	}
	if answer.Adopted = state.Adopted(v); err != nil {
		return answer, err
	}
	return r.Follow(v, answer)
}

func (r Resolver) reopen(saved Saved) (Answer, bool) {
	cluster, violations, err := r.Open(saved.Prefix+"/spec", saved.Spec)
	if err != nil {
		return Answer{}, false
	}
	infrastructure, err := rendezvous.ParseInfrastructure(saved.Prefix, saved.Infrastructure)
	if err != nil {
		return Answer{}, false
	}
	profile, err := cluster.Profile(saved.Profile)
	return Answer{Saved: saved, Spec: cluster, Profile: profile, Infrastructure: infrastructure, Violations: violations, fileProfile: saved.Profile}, err == nil
}

func (r Resolver) ask(ctx context.Context, v host.View, last Answer, member membership) (Answer, error) {
	config, err := ReadConfig(v)
	if err != nil {
		return Answer{}, err
	}
	// A tag overrules the file's profile, and tags can come late. So just after boot, even a
	// complete file is not enough.
	fileIsEnough := config.Cluster != "" && (last.Spec != nil || !justBooted(v))
	a := Answer{Saved: last.Saved, Spec: last.Spec, Violations: last.Violations, fileProfile: config.Profile}
	if a.Tags, err = r.tags(ctx); err != nil && (!errors.Is(err, ec2.ErrUntagged) || !fileIsEnough) {
		return Answer{}, err
	}
	if last.Spec == nil {
		if a.Saved.Cluster, a.Saved.Prefix, err = config.Locate(a.Tags); err != nil {
			return Answer{}, err
		}
	}
	if err := r.readSpec(ctx, v, &a, member); err != nil {
		return Answer{}, err
	}
	// Without it, a control plane would see no backups, and might found an empty cluster in their place.
	if _, expected := a.Tags[ec2.InfrastructureTag]; expected && a.Saved.Infrastructure == "" && member.ClusterID == "" {
		return Answer{}, fault.Wait("this instance has the tag %s, and can't read %s/infrastructure", ec2.InfrastructureTag, a.Saved.Prefix).
			Hint("run terraform apply, which writes that parameter and lets nodes read it")
	}
	if err := a.selectProfile(cmp.Or(member.Role, last.Profile.Role)); err != nil {
		return Answer{}, err
	}
	a.Saved.InstanceID = r.Instance.ID
	if a.Saved.NodeName = cmp.Or(member.NodeName, a.Saved.NodeName); a.Saved.NodeName == "" {
		a.Saved.NodeName, err = r.name(ctx, a)
	}
	return a, err
}

// selectProfile finds the profile that the tags give the node, which must keep its role if it has one.
func (a *Answer) selectProfile(was spec.Role) (err error) {
	if a.Profile, err = a.Spec.Select(a.Tags, a.fileProfile); err != nil {
		return err
	}
	if a.Saved.Profile = a.Profile.Name; was != "" && was != a.Profile.Role {
		return fault.Fail("profile %s makes this node a %s, but it joined as a %s", a.Profile.Name, a.Profile.Role, was).
			Hint("undo that change to the tags or the spec; a role changes only by replacing the instance")
	}
	return nil
}

func (r Resolver) tags(ctx context.Context) (map[string]string, error) {
	tags, err := r.IMDS.Tags(ctx)
	if errors.Is(err, imds.ErrNoTags) {
		tags, err = r.EC2.Tags(ctx, r.Instance.ID)
	}
	// The agent sets the status tag itself, so that tag doesn't show that the user's tags have arrived.
	if delete(tags, ec2.StatusTag); err == nil && len(tags) == 0 {
		return nil, ec2.ErrUntagged
	}
	return tags, err
}

func justBooted(v host.View) bool {
	uptime, known := host.Uptime(v)
	return known && uptime < tagDelay
}

func (r Resolver) name(ctx context.Context, a Answer) (name string, err error) {
	instance := ec2.Instance{ID: r.Instance.ID, Tags: a.Tags}
	// IMDS has a host name too, but a custom DHCP domain makes it differ from EC2's.
	if cmp.Or(a.Profile.NodeName, spec.NameFromPrivateDNS) == spec.NameFromPrivateDNS {
		if instance, err = r.EC2.Describe(ctx, r.Instance.ID); err != nil {
			return "", err
		}
	}
	return instance.NodeName(a.Profile.NodeName)
}
