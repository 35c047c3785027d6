package seed

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestOnlyTheLeadersOfTheBackupLoseTheirLeases(t *testing.T) {
	restored := time.Now()
	lease := func(name string, renewed time.Duration) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
			Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NewMicroTime(restored.Add(renewed)))},
		}
	}
	cluster := kubetest.New(t,
		lease("kube-controller-manager", -time.Second), lease(kube.StewardLease, -time.Hour),
		lease("kube-scheduler", time.Second), lease("somebody-elses", -time.Hour))

	FreeLeases(t.Context(), cluster.Client, restored)

	list, err := cluster.CoordinationV1().Leases(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var left []string
	for _, lease := range list.Items {
		left = append(left, lease.Name)
	}
	if slices.Sort(left); !slices.Equal(left, []string{"kube-scheduler", "somebody-elses"}) {
		t.Errorf("%v are left", left)
	}
}
