package kube_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestCacheCostsNoCallsAndIgnoresHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		cluster := kubetest.New(t, node)
		cache := cluster.CacheNodes()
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
