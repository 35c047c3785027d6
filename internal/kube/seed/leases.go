package seed

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// FreeLeases takes the holders off the leaders' Leases that nobody has renewed since a restore. They are gone, and
// the new ones would first watch the Leases for 15 seconds. Any that it can't free expire in that way.
// The time of the last renewal stays, since the health checks tell by it that nobody leads yet.
func FreeLeases(ctx context.Context, client *kube.Client, restored time.Time) {
	leases := client.CoordinationV1().Leases(metav1.NamespaceSystem)
	for _, name := range []string{string(kubeadm.ControllerManager), string(kubeadm.Scheduler), kube.StewardLease} {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err == nil && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.Time.Before(restored) {
			lease.Spec.HolderIdentity = nil
			_, _ = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
	}
}
