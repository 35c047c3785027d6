package seed

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// FreeLeases deletes the leaders' Leases that nobody has renewed since a restore. Their holders are gone, and
// the new ones would first watch them for 15 seconds. Any that it can't delete expire in that way.
func FreeLeases(ctx context.Context, client *kube.Client, restored time.Time) {
	leases := client.CoordinationV1().Leases(metav1.NamespaceSystem)
	for _, name := range []string{string(kubeadm.ControllerManager), string(kubeadm.Scheduler), kube.StewardLease} {
		lease, err := leases.Get(ctx, name, metav1.GetOptions{})
		if err == nil && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.Time.Before(restored) {
			_ = leases.Delete(ctx, name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		}
	}
}
