package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// statusTag: the instance's status tag says how the node is doing, for `agent fleet`. It belongs to
// the Source, since a node that can't get its spec has the most to tell.
func statusTag(s *Source) engine.Step {
	const name = "status-tag"
	var (
		reporter *fleet.Reporter
		status   ec2.Status
		written  bool // the check that follows an Apply must not chase a record that has moved on
	)
	return engine.Step{
		Name:     name,
		Needs:    []string{"identity"},
		Mode:     engine.Duty,
		Advisory: true,
		Every:    4 * time.Second, // a check asks AWS nothing
		Patience: 5 * time.Minute,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			if written {
				written = false
				return engine.Finding{}, nil
			}
			record := s.record()
			if reporter == nil {
				reporter = &fleet.Reporter{EC2: s.resolver.EC2, Instance: s.resolver.Instance.ID}
				if record.Resolved {
					reporter.Recall(ctx)
				}
			}
			if status = fleet.Summarize(record, name); status.Cluster == "" {
				config, _ := identity.ReadConfig(v) // the spec step reports a bad file
				status.Cluster, status.Profile = config.Cluster, config.Profile
			}
			if !reporter.Due(status) {
				return engine.Finding{}, nil
			}
			return engine.Differs("set the tag %s to %s", ec2.StatusTag, status.State), nil
		},
		Apply: func(ctx context.Context, _ *host.Machine) error {
			err := reporter.Write(ctx, status)
			written = err == nil
			return err
		},
	}
}
