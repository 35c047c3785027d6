// Package health judges whether this node works now, and quotes the program that doesn't.
//
// It judges by results: a heartbeat, a probe, a DNS answer. Logs are read only afterwards, to
// explain a result that is bad. It changes nothing.
package health

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// How long a service must have been up to count as staying up.
const (
	// afterStart covers the kubelet's start, late in which a bad setting can still make it exit.
	afterStart = 10 * time.Second
	// afterCrash is longer, so that a service which crashes twice a minute never counts.
	afterCrash = 40 * time.Second
)

// firstHeartbeat is how long after the join the kubelet may take to make its Lease.
const firstHeartbeat = 25 * time.Second

// apiTimeout is how long an API server may take to answer a small request.
const apiTimeout = 5 * time.Second

// Services judges the kubelet and containerd.
type Services struct {
	Kube *kube.Client
	// Node is the name of this machine's Node.
	Node string
}

// Check fails unless both have stayed up, and the API server has lately heard from the kubelet.
func (s Services) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	if _, err := staysUp(ctx, v, runtimeService); err != nil {
		return engine.Finding{}, err
	}
	started, err := staysUp(ctx, v, kubeletService)
	if err != nil {
		return engine.Finding{}, err
	}
	// A kubelet that has only just registered its Node has been heard, though its first Lease may
	// come a period later.
	if time.Since(state.JoinedAt(v)) < firstHeartbeat {
		return engine.Finding{}, nil
	}
	return engine.Finding{}, s.heartbeat(ctx, started)
}

type service struct {
	name, unit, hint string
	lastExit         func(context.Context, host.View) string
}

var (
	kubeletService = service{"the kubelet", kubelet.Unit, kubelet.ExitHint, kubelet.LastExit}
	runtimeService = service{"containerd", containerd.Unit, "see why: journalctl -u containerd -n 30", func(ctx context.Context, v host.View) string {
		return lastError(host.Journal(ctx, v, containerd.Unit))
	}}
)

// staysUp returns when the service started.
func staysUp(ctx context.Context, v host.View, s service) (time.Time, error) {
	now, err := v.Unit(ctx, s.unit)
	switch {
	case err != nil:
		return time.Time{}, err
	case now.Load == "not-found" && state.Adopted(v):
		return time.Time{}, nil // it has another runtime
	case now.Active == "inactive":
		return time.Time{}, fault.Wait("%s is stopped", s.name).Hint("systemctl start %s", s.unit)
	}
	run, err := v.UnitRun(ctx, s.unit)
	if err != nil {
		return time.Time{}, err
	}
	switch up := time.Since(run.Since); {
	case now.Running() && run.Since.Before(state.JoinedAt(v)):
		// It has run since before the join. A bootstrap needn't wait to see that it goes on doing so.
	case now.Active == "failed", now.Exiting():
		return run.Since, fault.Crash("%s does not stay up: %s", s.name, s.lastExit(ctx, v)).Hint("%s", s.hint)
	case run.Restarts > 0 && up < afterCrash:
		return run.Since, fault.Wait("%s does not stay up: %s", s.name, s.lastExit(ctx, v)).Hint("%s", s.hint)
	case !now.Running(), up < afterStart:
		return run.Since, fault.Wait("%s has only just started", s.name)
	}
	return run.Since, nil
}

// heartbeat looks at the Node's Lease, since its Ready condition outlives the kubelet by most of a
// minute. The kubelet writes the Lease by this machine's clock, four times in each of its periods.
func (s Services) heartbeat(ctx context.Context, started time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	lease, err := s.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, s.Node, metav1.GetOptions{})
	if err != nil {
		return fault.Wait("can't see the kubelet's heartbeat: %w", err)
	}
	last, period := lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds
	if last == nil || period == nil {
		return fault.Wait("the API server has not heard from the kubelet yet")
	}
	if last.Time.Before(started) || time.Since(last.Time) > time.Duration(*period)*time.Second*3/5 {
		return fault.Wait("the API server has not heard from the kubelet since %s", last.UTC().Format("15:04:05 MST")).
			Hint("see whether the cluster takes writes (agent fleet), and then: journalctl -u kubelet")
	}
	return nil
}
