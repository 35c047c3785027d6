package rendezvous

import (
	"context"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Traces is what a cluster leaves outside Parameter Store. A record there can be deleted, so its
// absence doesn't prove that there is no cluster.
type Traces interface {
	// ControlPlanes returns the instances of the cluster's name that are control planes, and not terminated.
	ControlPlanes(context.Context) ([]ControlPlane, error)
	// HasBackup reports whether this cluster ID has a backup.
	HasBackup(context.Context) (bool, error)
	// EndpointAnswers reports whether a cluster is being served at the spec's endpoint.
	EndpointAnswers(context.Context) bool
}

// ControlPlane is what EC2 says of an instance with a control plane's profile.
type ControlPlane struct {
	Instance string
	Stopped  bool
	// Joined says that, by its status tag, it is a member of a cluster.
	Joined bool
}

const startAfresh = "to build a new, empty cluster: agent publish --new-cluster"

// refuseIfFounded returns an error unless nothing shows that a cluster has been founded.
func (c *Records) refuseIfFounded(ctx context.Context, self Candidate, state snapshot) error {
	if err := c.refuseIfTraced(ctx, self); err != nil {
		return err
	}
	for name := range state {
		if name == c.HealthName() || strings.HasPrefix(name, c.state("restore/")) {
			return c.lostRecord(name + " shows that there has been a cluster").Hint("a control plane of it puts the record back; if none is left, " + startAfresh)
		}
	}
	if self.Traces.EndpointAnswers(ctx) {
		return c.lostRecord("a cluster answers at the endpoint").
			Hint("a control plane of it puts the record back, if its agent runs; for a cluster that was built by other means, set adopt: true")
	}
	return nil
}

// refuseIfTraced looks for another control plane that has joined, and for a backup. A founder's own
// attempt leaves neither, so Publish can ask this again.
func (c *Records) refuseIfTraced(ctx context.Context, self Candidate) error {
	planes, err := self.Traces.ControlPlanes(ctx)
	if err != nil {
		return fault.Wait("can't see whether a control plane of this cluster exists already: %w", err).Hint("%s", fault.Remedy(err))
	}
	for _, plane := range planes {
		if plane.Joined && plane.Instance != self.Instance {
			return c.lostRecord("the control plane " + plane.Instance + " has joined a cluster of this name").
				Hint("it puts the record back within a minute, if it and its agent run")
		}
	}
	switch has, err := self.Traces.HasBackup(ctx); {
	case err != nil:
		return fault.Wait("can't see whether this cluster ID has a backup, which must not be founded again: %w", err).Hint("%s", fault.Remedy(err))
	case has:
		return c.lostRecord("this cluster ID has a backup").Hint("once its control planes are terminated, it can be restored: see docs/backup.md")
	}
	return nil
}

func (c *Records) lostRecord(trace string) *fault.Error {
	return fault.Wait("SSM shows no %s, but %s, so no cluster is founded", c.state("cluster"), trace)
}
