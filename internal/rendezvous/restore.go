package rendezvous

import (
	"context"
	"errors"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// ErrNotTerminated is wrapped by the error of a restore while another control plane may still run.
var ErrNotTerminated = errors.New("is not terminated")

// MayRestore reports, without writing, whether self could take the claim to restore: every other
// control plane under the prefix, and every earlier restorer, must be terminated.
func (c *Records) MayRestore(ctx context.Context, self Candidate) error {
	_, err := c.lastRestore(ctx, self)
	return err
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
			return fault.Fail("%s has claimed the restore", holder).Hint("this instance joins once that one is done")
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
	others := c.registrations(state)
	for _, last = range claims {
		others = append(others, registration{last.Instance, c.id, last.made})
	}
	living, err := firstNotTerminated(ctx, self, others)
	if living != nil {
		return claim{}, fault.Wait("the control plane %s %w", living.instance, ErrNotTerminated).
			Hint("terminate %s first: a stopped instance could come back with its own copy of etcd", living.instance)
	}
	return last, err
}
