package kube_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestLeaseIsTakenAtOnceAndHandedOverOnlyAfterTheWorkStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		var all sync.WaitGroup
		var working atomic.Int32
		compete := func(identity string) context.CancelFunc {
			ctx, stop := context.WithCancel(t.Context())
			all.Go(func() {
				cluster.Lead(ctx, identity, func(term context.Context) {
					if working.Add(1) > 1 {
						t.Error("two stewards at once")
					}
					<-term.Done()
					time.Sleep(6 * time.Second) // slow to stop
					working.Add(-1)
				})
			})
			return stop
		}
		expect := func(want string) {
			t.Helper()
			synctest.Wait()
			if got, err := cluster.Steward(t.Context()); got != want || err != nil || working.Load() != 1 {
				t.Errorf("the steward is %q (%v) and %d work, want %q", got, err, working.Load(), want)
			}
		}
		stopFirst := compete("first")
		expect("first")
		stopSecond := compete("second")
		time.Sleep(time.Minute)
		expect("first")
		stopFirst()
		time.Sleep(11 * time.Second)
		expect("second")
		stopSecond()
		all.Wait()
	})
}

func TestTermEndsBeforeItsLeaseCanBeTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		var cutOff atomic.Bool
		cluster.Typed.PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			holder := action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease).Spec.HolderIdentity
			return cutOff.Load() && (holder == nil || *holder == "first"), nil, errors.New("no route to host")
		})
		ctx, stop := context.WithCancel(t.Context())
		var all sync.WaitGroup
		events := make(chan string, 4)
		for _, identity := range []string{"first", "second"} {
			all.Go(func() {
				cluster.Lead(ctx, identity, func(term context.Context) {
					events <- identity + " begins"
					<-term.Done()
					events <- identity + " ends"
				})
			})
			time.Sleep(time.Minute)
		}
		cutOff.Store(true)
		lost := time.Now()
		for _, want := range []string{"first begins", "first ends", "second begins"} {
			if got := <-events; got != want {
				t.Errorf("%s, where %s was due", got, want)
			}
		}
		if took := time.Since(lost); took > 20*time.Second {
			t.Errorf("the cluster had no steward for %v", took)
		}
		stop()
		all.Wait()
	})
}

func TestTurnPassesWhenEndedOrRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		take := func(identity, want string) {
			t.Helper()
			if got, err := cluster.TakeTurn(t.Context(), "turn", identity, time.Minute); got != want || err != nil {
				t.Errorf("%s was told %q (%v), want %q", identity, got, err, want)
			}
		}
		end := func(identity string) {
			if err := cluster.EndTurn(t.Context(), "turn", identity); err != nil {
				t.Error(err)
			}
		}
		take("a", "a")
		end("b")
		take("b", "a")
		end("a")
		take("b", "b")
		time.Sleep(2 * time.Minute)
		take("a", "a")
	})
}

func TestMirrorCostsNoCallsAndIgnoresHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		cluster := kubetest.New(t, node)
		mirror := cluster.MirrorNodes()
		if nodes, err := mirror.List(t.Context()); len(nodes) != 1 || err != nil {
			t.Fatalf("without a watch: %v, %v", nodes, err)
		}
		var wakes atomic.Int32
		go mirror.Follow(t.Context(), func() { wakes.Add(1) })
		synctest.Wait()
		wakesFor := func(change func()) int32 {
			wakes.Store(0)
			change()
			if _, err := cluster.Core.Nodes().Update(t.Context(), node, metav1.UpdateOptions{}); err != nil {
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
		nodes, err := mirror.List(t.Context())
		if err != nil || !nodes[0].Spec.Unschedulable || len(cluster.Typed.Actions()) > 0 {
			t.Errorf("got %v, %v, by the calls %v", nodes, err, cluster.Typed.Actions())
		}
	})
}
