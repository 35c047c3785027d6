package daemon

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// restartGrace is how long a restarted daemon may take to check its steps before the tag says that
// the node is not ready. Without it, upgrading the agent would write every instance's tag twice.
const restartGrace = 30 * time.Second

// statusTag keeps the instance's status tag current, for `agent fleet`. It runs before there is a
// spec, since a node that can't get its spec has the most to tell.
type statusTag struct {
	record   func() checkpoint.Record
	resolver func() *identity.Resolver

	reporter *fleet.Reporter
	// quietUntil is the end of restartGrace.
	quietUntil time.Time
	// justWritten keeps the check after an apply from finding that the record has moved on again.
	justWritten bool
}

const statusTagStep = "status-tag"

func (t *statusTag) step() engine.Step {
	return engine.Step{
		Name: statusTagStep, Needs: []string{"identity"}, Mode: engine.Duty, Advisory: true,
		Interval:   4 * time.Second, // a check asks AWS nothing
		MaxBackoff: 5 * time.Minute,
		Check:      t.check,
	}
}

func (t *statusTag) check(ctx context.Context, v host.View) (engine.Finding, error) {
	if t.justWritten {
		t.justWritten = false
		return engine.Finding{}, nil
	}
	record := t.record()
	if t.reporter == nil {
		t.reporter = &fleet.Reporter{EC2: t.resolver().EC2, Instance: t.resolver().Instance.ID}
		if record.Resolved {
			t.reporter.Recall(ctx)
			t.quietUntil = time.Now().Add(restartGrace)
		}
	}
	status := fleet.Summarize(record, statusTagStep)
	if status.Cluster == "" {
		config, _ := identity.ReadConfig(v) // the spec step reports a bad file
		status.Cluster, status.Profile = config.Cluster, config.Profile
	}
	if !t.reporter.Due(status) || status.State == ec2.StatusWorking && time.Now().Before(t.quietUntil) {
		return engine.Finding{}, nil
	}
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		err := t.reporter.Write(ctx, status)
		t.justWritten = err == nil
		return err
	}), "set the tag %s to %s", ec2.StatusTag, status.State), nil
}
