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

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// apiTimeout is how long an API server may take to answer a small request.
	apiTimeout = 5 * time.Second
	// writeTimeout is longer than the default timeout of an admission webhook, so that the API
	// server gets to name one that hangs.
	writeTimeout = 12 * time.Second
	// leaderSilence is twice the time after which another control plane takes a leader's Lease over.
	leaderSilence = 30 * time.Second
)

// Checker checks the health of a cluster from one of its control planes.
type Checker struct {
	Kube *kube.Client
	// Etcd connects to this node's member. It returns nil if etcd is external.
	Etcd func() (Etcd, error)
	// Elects is false for a component that has leader election turned off. Any Lease of it is left from earlier.
	Elects func(host.View, kubeadm.Component) bool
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
	if renewed := lease.Spec.RenewTime; time.Since(renewed.Time) > leaderSilence {
		return engine.Finding{}, fault.Wait("the cluster has had no steward since %s", clock(renewed.Time)).Hint(hint)
	}
	return engine.Finding{Note: *lease.Spec.HolderIdentity}, nil
}

// CheckControllers fails unless a controller manager and a scheduler are at work. One that can't
// use the API server still passes its own probe, but can't renew its Lease.
func (c Checker) CheckControllers(ctx context.Context, v host.View) (engine.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	for _, component := range []kubeadm.Component{kubeadm.ControllerManager, kubeadm.Scheduler} {
		lease, err := c.Kube.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, string(component), metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err): // it runs without leader election
		case err != nil:
			return engine.Finding{}, fault.Wait("can't see which %s leads: %w", component, err)
		case lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) > max(leaderSilence, 2*leaseDuration(lease)) && c.Elects(v, component):
			return engine.Finding{}, fault.Wait("no %s has been at work since %s", component, clock(lease.Spec.RenewTime.Time)).
				Hint("see its log on a control plane: crictl ps -a --name %s, then crictl logs ID", component)
		}
	}
	return engine.Finding{Note: "at work"}, nil
}

func leaseDuration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// CheckWrites fails unless the cluster takes writes. A dry run shows that a write gets through
// admission, and etcd's alarms show whether it would then be stored.
func (c Checker) CheckWrites(ctx context.Context, _ host.View) (engine.Finding, error) {
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	name, dryRun := metav1.ObjectMeta{GenerateName: "nodeboot-probe-"}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(limited, &corev1.ConfigMap{ObjectMeta: name}, dryRun)
	if err := admitted("writes", err); err != nil {
		return engine.Finding{}, err
	}
	// Most webhooks are for pods only.
	pod := &corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "never-pulled"}}}}
	_, err = c.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(limited, pod, dryRun)
	if err := admitted("new pods", err); err != nil {
		return engine.Finding{}, err
	}

	client, err := c.Etcd()
	if client == nil {
		return engine.Finding{Note: "admitted"}, err
	}
	if err := checkAlarms(ctx, client); err != nil {
		return engine.Finding{}, fmt.Errorf("the cluster takes no writes: %w", err)
	}
	return engine.Finding{Note: "accepted"}, nil
}

// admitted judges the answer to a dry run.
func admitted(what string, answer error) error {
	var status apierrors.APIStatus
	switch {
	case answer == nil:
		return nil
	case errors.As(answer, &status) && status.Status().Code < http.StatusInternalServerError && !apierrors.IsUnauthorized(answer):
		return nil // a policy or a quota has judged the object and refused it, so admission works
	case strings.Contains(answer.Error(), "failed calling webhook"):
		return fault.Wait("the cluster takes no %s: %w", what, answer).
			Hint("bring that webhook's server back; kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations shows its settings")
	}
	return fault.Wait("the cluster takes no %s through this node: %w", what, answer)
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }
