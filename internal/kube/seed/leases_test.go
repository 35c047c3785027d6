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
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("leader"), RenewTime: new(metav1.NewMicroTime(restored.Add(renewed)))},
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
	var held, dated []string
	for _, lease := range list.Items {
		if lease.Spec.HolderIdentity != nil {
			held = append(held, lease.Name)
		}
		if lease.Spec.RenewTime != nil {
			dated = append(dated, lease.Name)
		}
	}
	if slices.Sort(held); !slices.Equal(held, []string{"kube-scheduler", "somebody-elses"}) {
		t.Errorf("%v are still held", held)
	}
	if len(dated) != 4 {
		t.Errorf("only %v still show the health checks when their leaders last worked", dated)
	}
}
