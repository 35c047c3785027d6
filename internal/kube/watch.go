package kube

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// Waker is what an engine step takes as its Wake.
type Waker = func(ctx context.Context, wake func())

// WatchFunc is the Watch method of a typed or dynamic client.
type WatchFunc = func(context.Context, metav1.ListOptions) (watch.Interface, error)

// Named selects the one object of that name.
func Named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// Watch returns a Waker for any change to the selected objects:
//
//	Wake: kube.Watch(client.Core.Nodes().Watch, kube.Named(name))
//
// It reports no errors, since the step's own check meets the same ones.
func Watch(open WatchFunc, options metav1.ListOptions) Waker {
	return func(ctx context.Context, wake func()) {
		wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
			w, err := open(ctx, options)
			if err != nil {
				return
			}
			defer w.Stop()
			wake() // something may have been deleted while there was no watch
			for {
				select {
				case <-ctx.Done():
					return
				case event, ok := <-w.ResultChan():
					if !ok || event.Type == watch.Error {
						return
					}
					wake()
				}
			}
		}, 500*time.Millisecond, 1, false)
	}
}

// Any returns a Waker that runs all of wakers.
func Any(wakers ...Waker) Waker {
	return func(ctx context.Context, wake func()) {
		var all sync.WaitGroup
		for _, waker := range wakers {
			all.Go(func() { waker(ctx, wake) })
		}
		all.Wait()
	}
}
