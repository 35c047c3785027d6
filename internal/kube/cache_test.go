package kube_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestCacheCostsNoCallsAndIgnoresHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		cluster := kubetest.New(t, node)
		cache := cluster.CachedNodes()
		if nodes, err := cache.List(t.Context()); len(nodes) != 1 || err != nil {
			t.Fatalf("without a watch: %v, %v", nodes, err)
		}
		var wakes atomic.Int32
		go cache.Watch(t.Context(), func() { wakes.Add(1) })
		synctest.Wait()
		wakesFor := func(change func()) int32 {
			wakes.Store(0)
			change()
			if _, err := cluster.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{}); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			return wakes.Load()
		}
		if n := wakesFor(func() { node.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }); n != 0 {
			t.Errorf("a heartbeat woke the step %d times", n)
		}
		if n := wakesFor(func() { node.Spec.Unschedulable = true }); n != 1 {
			t.Errorf("a cordon woke the step %d times", n)
		}
		cluster.Typed.ClearActions()
		nodes, err := cache.List(t.Context())
		if err != nil || !nodes[0].Spec.Unschedulable || len(cluster.Typed.Actions()) > 0 {
			t.Errorf("got %v, %v, by the calls %v", nodes, err, cluster.Typed.Actions())
		}
	})
}

func TestWatchersShareOneWatchUntilTheLastLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}})
		first, endFirst := context.WithCancel(t.Context())
		second, endSecond := context.WithCancel(t.Context())
		go cluster.CachedNodes().Watch(first, func() {})
		go cluster.CachedNodes().Watch(second, func() {})
		synctest.Wait()
		endFirst()
		synctest.Wait()
		if _, err := cluster.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		calls := func() int {
			if nodes, err := cluster.CachedNodes().List(t.Context()); err != nil || len(nodes) != 2 || kube.Find(nodes, "a") != nodes[0] {
				t.Errorf("got %v, %v", nodes, err)
			}
			return len(cluster.Typed.Actions())
		}
		if n := calls(); n != 3 {
			t.Errorf("want one list, one watch and the test's own call, got %v", cluster.Typed.Actions())
		}
		endSecond()
		synctest.Wait()
		if n := calls(); n != 4 {
			t.Error("a cache that nobody watches was believed")
		}
	})
}

// This test runs on the real clock, since client-go paces its errors by a time that all tests share.
func TestCacheHoldsEveryPageAfterACompactionInMidList(t *testing.T) {
	cluster, compacted := kubetest.New(t), false
	page := func(name, next string) *corev1.NodeList {
		return &corev1.NodeList{ListMeta: metav1.ListMeta{Continue: next}, Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name}}}}
	}
	cluster.Typed.PrependReactor("list", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
		switch {
		case action.(clienttesting.ListActionImpl).ListOptions.Continue == "":
			return true, page("a", "b"), nil
		case !compacted:
			compacted = true
			return true, nil, apierrors.NewResourceExpired("the continue token is too old")
		}
		return true, page("b", ""), nil
	})
	listed := make(kube.Signal, 1)
	go cluster.CachedNodes().Watch(t.Context(), listed.Send)
	<-listed
	if nodes, err := cluster.CachedNodes().List(t.Context()); len(nodes) != 2 || err != nil {
		t.Errorf("got %d of 2 Nodes, and %v", len(nodes), err)
	}
}

func TestDerivedWorksOnlyOnWhatHasChanged(t *testing.T) {
	var derived kube.Derived[string, int]
	var worked []string
	length := func(s string) int { worked = append(worked, s); return len(s) }
	derived.Of([]string{"a", "bb"}, length)
	if got := derived.Of([]string{"bb", "ccc"}, length); !slices.Equal(got, []int{2, 3}) || !slices.Equal(worked, []string{"a", "bb", "ccc"}) {
		t.Errorf("got %v, by working on %v", got, worked)
	}
}
