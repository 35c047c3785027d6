package drain

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func pod(name, controller string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	if controller != "" {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: controller, Controller: new(true)}}
	}
	return p
}

func TestRolloutEvictsOnlyWhatComesBackAndNeverOverrulesABudget(t *testing.T) {
	cluster := kubetest.New(t, pod("bare", ""), pod("daemon", "DaemonSet"), pod("db", "StatefulSet"), pod("web", "ReplicaSet"))
	budgetHolds, evicted := true, []string{}
	cluster.Typed.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		name := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction).Name
		if name == "db" && budgetHolds {
			refusal := apierrors.NewTooManyRequests("budget", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget db needs 3 healthy pods"}}
			return true, nil, refusal
		}
		evicted = append(evicted, name)
		return true, nil, cluster.Typed.Tracker().Delete(action.GetResource(), "shop", name)
	})
	node, longAgo := Node{Kube: cluster.Client, Name: "a"}, time.Now().Add(-24*time.Hour)

	err := node.Evict(t.Context(), longAgo)
	if _, held := errors.AsType[*Held](err); !held || fault.Failed(err) || err.Error() != "a disruption budget holds shop/db: The disruption budget db needs 3 healthy pods" {
		t.Fatalf("while the budget holds: %v", err)
	}
	budgetHolds = false
	if err := node.Evict(t.Context(), longAgo); err == nil || err.Error() != "pods are still ending: 1, among them shop/db" {
		t.Fatalf("once it allows: %v", err)
	}
	if err := node.Evict(t.Context(), longAgo); err != nil || !slices.Equal(evicted, []string{"web", "db"}) {
		t.Errorf("evicted %q: %v", evicted, err)
	}
	for _, action := range cluster.Typed.Actions() {
		if !action.Matches("list", "pods") && action.GetSubresource() != "eviction" {
			t.Errorf("it also did: %s %s", action.GetVerb(), action.GetResource().Resource)
		}
	}
}

func TestCordonIsReadBack(t *testing.T) {
	node := Node{Kube: kubetest.New(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}).Client, Name: "a"}
	for _, on := range []bool{true, false} {
		if err := node.Cordon(t.Context(), on); err != nil {
			t.Fatal(err)
		}
		if got, err := node.Cordoned(t.Context()); got != on || err != nil {
			t.Errorf("set %t, and read %t, %v", on, got, err)
		}
	}
}
