// Package health judges whether the cluster works now. Every control plane does so, not only the
// steward, since "there is no steward" is one of the answers. It changes nothing.
package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	// apiTimeout is how long an API server may take to answer a small request.
	apiTimeout = 5 * time.Second
	// writeTimeout is longer than the default timeout of an admission webhook, so that the API
	// server gets to name one that hangs.
	writeTimeout = 12 * time.Second
	// stewardSilence is twice the time after which another control plane takes the Lease over.
	stewardSilence = 30 * time.Second
)

// Checker checks the health of a cluster from one of its control planes.
type Checker struct {
	Kube *kube.Client
	// Etcd connects to this node's member. It returns nil if etcd is external.
	Etcd func() (Etcd, error)
}

// CheckSteward fails unless a control plane holds the steward's Lease, and is renewing it.
func (c Checker) CheckSteward(ctx context.Context, _ host.View) (engine.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	const hint = "see the step lease in agent status on each control plane, and that their daemons run"
	lease, err := c.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, kube.StewardLease, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return engine.Finding{}, fault.Wait("can't see who the steward is: %w", err)
	}
	if err != nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" || lease.Spec.RenewTime == nil {
		return engine.Finding{}, fault.Wait("the cluster has no steward").Hint(hint)
	}
	if renewed := lease.Spec.RenewTime; time.Since(renewed.Time) > stewardSilence {
		return engine.Finding{}, fault.Wait("the cluster has had no steward since %s", clock(renewed.Time)).Hint(hint)
	}
	return engine.Finding{Note: *lease.Spec.HolderIdentity}, nil
}

// CheckWrites fails unless the cluster takes writes. A dry run shows that a write gets through
// admission, and etcd's alarms show whether it would then be stored.
func (c Checker) CheckWrites(ctx context.Context, _ host.View) (engine.Finding, error) {
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "nodeboot-probe-"}}
	_, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(limited, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	var status apierrors.APIStatus
	switch {
	case err == nil:
	case errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError && !apierrors.IsUnauthorized(err):
		// A policy or a quota has judged the object and refused it, so admission works.
	case strings.Contains(err.Error(), "failed calling webhook"):
		return engine.Finding{}, fault.Wait("the cluster takes no writes: %w", err).
			Hint("bring that webhook's server back; kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations shows its settings")
	default:
		return engine.Finding{}, fault.Wait("the cluster takes no writes through this node: %w", err)
	}

	taken := engine.Finding{Note: "accepted"}
	client, err := c.Etcd()
	if client == nil {
		return engine.Finding{Note: "admitted"}, err
	}
	if err := checkAlarms(ctx, client); err != nil {
		return engine.Finding{}, fmt.Errorf("the cluster takes no writes: %w", err)
	}
	return taken, nil
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }
