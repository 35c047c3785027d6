package rendezvous

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// ErrNotTerminated is wrapped by the error of a restore while another control plane may still run.
var ErrNotTerminated = errors.New("is not terminated")

// ErrClaimed is wrapped by the error of a restore that another control plane began at the same time.
var ErrClaimed = errors.New("has claimed the restore")

// MayRestore reports, without writing, whether self could take the claim to restore: every other
// control plane under the prefix, and every earlier restorer, must be terminated.
func (c *Records) MayRestore(ctx context.Context, self Candidate) error {
	_, err := c.lastRestore(ctx, self)
	return err
}

// Lost returns nil if the cluster has lost every control plane, and self may restore it. self must have
// no etcd data.
func (c *Records) Lost(ctx context.Context, self Candidate) error {
	err := c.MayRestore(ctx, self)
	if errors.Is(err, ErrNotTerminated) {
		return cmp.Or(c.standAside(ctx, self), err)
	}
	if err == nil && self.Traces.EndpointAnswers(ctx) {
		return fault.Wait("a cluster answers at the endpoint").Hint("see which instances the load balancer sends to")
	}
	return err
}

// standAside marks self's record as empty if no member is left to join. Several control planes that
// had registered to join would otherwise each keep the others from restoring.
func (c *Records) standAside(ctx context.Context, self Candidate) error {
	p, registered, err := c.store.get(ctx, c.state("members/"+self.Instance))
	if !registered || isEmpty(p) || refuseIfUnregisteredLive(ctx, self) != nil {
		return err
	}
	if has, err := self.Traces.HasBackup(ctx); !has || self.Traces.EndpointAnswers(ctx) {
		return err
	}
	self.Empty = true
	return c.Register(ctx, self.Member)
}

func isEmpty(member ssm.Parameter) bool {
	m, _ := decode[Member]("", member)
	return m.Empty
}

// ClaimRestore makes self the one instance that may restore the cluster, and registers it.
// Unlike a claim to found the cluster, this one never times out: two restored clusters would have
// the same CA, so Commit could not pick between them.
func (c *Records) ClaimRestore(ctx context.Context, self Candidate) error {
	last, err := c.lastRestore(ctx, self)
	if err != nil {
		return err
	}
	if last.Instance != self.Instance {
		holder, err := c.claim(ctx, c.state("restore"), last.number+1, self.Instance)
		if err != nil {
			return err
		}
		if holder != self.Instance {
			return fault.Fail("%s %w", holder, ErrClaimed).Hint("this instance joins once that one is done")
		}
	}
	return c.Register(ctx, self.Member)
}

func (c *Records) lastRestore(ctx context.Context, self Candidate) (claim, error) {
	state, err := c.readState(ctx)
	if err != nil {
		return claim{}, err
	}
	claims, err := state.claims(c.state("restore"))
	if err != nil {
		return claim{}, err
	}
	var last claim
	others := slices.DeleteFunc(c.registrations(state), func(r registration) bool { return isEmpty(state[c.state("members/"+r.instance)]) })
	for _, last = range claims {
		others = append(others, registration{last.Instance, c.id, last.made})
	}
	living, err := firstNotTerminated(ctx, self, others)
	if living != nil {
		return claim{}, notTerminated(living.instance)
	}
	if err != nil {
		return claim{}, err
	}
	// While a zone is disrupted, EC2 may list nothing by tag. The records alone then decide, provided
	// that SSM still has the cluster's record and another member's.
	_, recorded := state[c.state("cluster")]
	whole := recorded && slices.ContainsFunc(c.registrations(state), func(r registration) bool { return r.instance != self.Instance })
	if err := refuseIfUnregisteredLive(ctx, self); err != nil && (!whole || !errors.Is(err, ec2.ErrDisrupted)) {
		return claim{}, err
	}
	return last, nil
}

// refuseIfUnregisteredLive covers control planes whose records have been lost. One that is stopped
// blocks a restore whatever its tag says, since it can't correct that.
func refuseIfUnregisteredLive(ctx context.Context, self Candidate) error {
	planes, err := self.Traces.ControlPlanes(ctx)
	for _, plane := range planes {
		if (plane.Joined || plane.Stopped) && plane.Instance != self.Instance {
			return notTerminated(plane.Instance)
		}
	}
	return err
}

func notTerminated(instance string) error {
	return fault.Wait("the control plane %s %w", instance, ErrNotTerminated).
		Hint("terminate %s first: a stopped instance could come back with its own copy of etcd", instance)
}
