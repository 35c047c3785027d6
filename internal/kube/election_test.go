package kube_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clienttesting "k8s.io/client-go/testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube"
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
				kube.Election{Client: cluster.Client, Identity: identity}.Run(ctx, func(term context.Context) {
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
		time.Sleep(12 * time.Second)
		expect("second")
		stopSecond()
		all.Wait()
	})
}

func TestTermEndsAsSoonAsAnotherHolderIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		var taken atomic.Bool
		cluster.Typed.PrependReactor("*", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if action.GetVerb() == "update" {
				return taken.Load(), nil, apierrors.NewConflict(schema.GroupResource{}, kube.StewardLease, errors.New("changed"))
			}
			return taken.Load(), &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("second"), LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NowMicro()),
			}}, nil
		})
		ctx, stop := context.WithCancel(t.Context())
		var all sync.WaitGroup
		var working atomic.Bool
		all.Go(func() {
			kube.Election{Client: cluster.Client, Identity: "first"}.Run(ctx, func(term context.Context) {
				working.Store(true)
				<-term.Done()
				working.Store(false)
			})
		})
		time.Sleep(time.Minute)
		before := working.Load()
		taken.Store(true)
		time.Sleep(3 * time.Second)
		if !before || working.Load() {
			t.Errorf("it worked before: %t, and after: %t", before, working.Load())
		}
		stop()
		all.Wait()
	})
}

func TestTermEndsBeforeItsLeaseCanBeTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		var cutOff atomic.Bool
		cluster.Typed.PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			holder := action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease).Spec.HolderIdentity
			return cutOff.Load() && (holder == nil || *holder != "second"), nil, errors.New("no route to host")
		})
		ctx, stop := context.WithCancel(t.Context())
		var all sync.WaitGroup
		events := make(chan string, 4)
		for _, identity := range []string{"first", "second"} {
			all.Go(func() {
				kube.Election{Client: cluster.Client, Identity: identity}.Run(ctx, func(term context.Context) {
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
		if took := time.Since(lost); took > 25*time.Second {
			t.Errorf("the cluster had no steward for %v", took)
		}
		stop()
		all.Wait()
	})
}

func TestRefusedLeaseIsReportedAndRetriedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		var refusing atomic.Bool
		var writes atomic.Int32
		refusing.Store(true)
		cluster.Typed.PrependReactor("create", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			writes.Add(1)
			return refusing.Load(), nil, errors.New("a webhook says no")
		})
		var seen atomic.Value
		election := kube.Election{Client: cluster.Client, Identity: "first", Observe: func(holder string, err error) {
			seen.Store(fmt.Sprint(holder, " ", err))
		}}
		go election.Run(t.Context(), func(term context.Context) { <-term.Done() })

		time.Sleep(10 * time.Minute)
		if got, want := seen.Load(), " write the Lease kube-system/nodeboot-steward: a webhook says no"; got != want {
			t.Errorf("observed %q, want %q", got, want)
		}
		if n := writes.Load(); n > 40 {
			t.Errorf("%d writes in ten minutes", n)
		}
		refusing.Store(false)
		time.Sleep(25 * time.Second)
		if got := seen.Load(); got != "first <nil>" {
			t.Errorf("once writes work again, observed %q", got)
		}
	})
}
