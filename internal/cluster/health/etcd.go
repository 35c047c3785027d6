package health

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Etcd is the part of an etcd client that judging it needs.
type Etcd interface {
	Members(context.Context) (etcd.Members, error)
	Healthy(context.Context, netip.Addr) error
	Alarms(context.Context) ([]string, error)
}

// Quorum judges etcd's membership.
type Quorum struct {
	Etcd func() (Etcd, error)
	// Others says what has become of the other control planes. It is asked only when there is no quorum.
	Others func(context.Context) (ec2.Census, error)
}

// Check fails unless every voter answers, and etcd has raised no alarm.
func (q Quorum) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	client, err := q.Etcd()
	if client == nil {
		return engine.Finding{Note: "external"}, err
	}
	members, err := client.Members(ctx)
	if err != nil {
		return engine.Finding{}, q.explain(ctx, err)
	}
	voters := members.Voters()
	var silent []string
	for _, m := range voters {
		if m.Address().IsValid() && client.Healthy(ctx, m.Address()) != nil { // one known by name can't be asked
			silent = append(silent, m.String())
		}
	}
	finding := engine.Finding{Note: fmt.Sprintf("%d of %d members", len(voters)-len(silent), len(voters))}
	if len(silent) > 0 {
		return finding, fault.Wait("etcd's member %s does not answer", strings.Join(silent, " and ")).
			Hint("see that control plane in agent fleet; if its instance is terminated, the steward removes the member")
	}
	return finding, checkAlarms(ctx, client)
}

// explain advises a restore only if EC2 says that no other control plane can come back.
func (q Quorum) explain(ctx context.Context, cause error) error {
	others, err := q.Others(ctx)
	if err != nil || others.String() == "" {
		return fault.Wait("%w", cause).Hint("see the step static-pods")
	}
	explained := fault.Wait("%w; of the other control planes, %s", cause, others)
	switch {
	case len(others.Stopped) > 0:
		return explained.Hint("start %s", strings.Join(others.Stopped, " and "))
	case len(others.Running) > 0:
		return explained.Hint("see the step static-pods on each, and that they reach each other on port 2380")
	}
	return explained.Hint("if the step static-pods shows this node's etcd running, it is the only survivor: sudo agent restore --from-local")
}

func checkAlarms(ctx context.Context, client Etcd) error {
	alarms, err := client.Alarms(ctx)
	switch {
	case err != nil || len(alarms) == 0:
		return err
	case slices.Equal(alarms, []string{"NOSPACE"}):
		return fault.Wait("etcd has raised the alarm NOSPACE: its database has reached quota-backend-bytes").
			Hint("see \"etcd is full\" in docs/troubleshooting.md")
	}
	return fault.Wait("etcd has raised the alarm %s", strings.Join(alarms, " and ")).Hint("see etcd's log on each control plane: crictl logs")
}
