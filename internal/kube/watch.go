package kube

import (
	"context"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// WatchFunc is what a step takes as its Watch: it calls changed at each change, until ctx ends.
type WatchFunc = func(ctx context.Context, changed func())

// Signal turns a WatchFunc's calls into a channel to wait on. Make it with room for one.
type Signal chan struct{}

// Send does nothing if the last signal has yet to be received.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Collection is a typed or dynamic client of one resource.
type Collection[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Named selects the one object of that name.
func Named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

// Watch reports any change to the selected objects:
//
//	Watch: kube.Watch(client.CoreV1().Nodes(), kube.Named(name))
//
// It reports no errors, since the step's own check meets the same ones.
func Watch[List runtime.Object](objects Collection[List], selector metav1.ListOptions) WatchFunc {
	return func(ctx context.Context, changed func()) {
		reflectInto(ctx, notifier(changed), listWatch(objects, selector))
	}
}

// WatchAll runs several watches as one.
func WatchAll(watches ...WatchFunc) WatchFunc {
	return func(ctx context.Context, changed func()) {
		var all sync.WaitGroup
		for _, watch := range watches {
			all.Go(func() { watch(ctx, changed) })
		}
		all.Wait()
	}
}

func listWatch[List runtime.Object](objects Collection[List], selector metav1.ListOptions) *cache.ListWatch {
	selected := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selector.LabelSelector, selector.FieldSelector
		return options
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return objects.List(ctx, selected(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return objects.Watch(ctx, selected(options))
		},
	}
}

// reflectInto keeps a store current until ctx ends.
func reflectInto(ctx context.Context, store cache.ReflectorStore, source *cache.ListWatch) {
	// client-go's own backoff reaches 30 s, and a bootstrap watches kinds that don't exist yet.
	backoff := &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 2 * time.Second}
	cache.NewReflectorWithOptions(plainList{source}, nil, store, cache.ReflectorOptions{Backoff: backoff}).RunWithContext(ctx)
}

// plainList has the reflector list and then watch. Not every supported API server can stream a list.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// notifier is a store that keeps nothing, and only says that something changed.
type notifier func()

func (n notifier) Add(any) error               { n(); return nil }
func (n notifier) Update(any) error            { n(); return nil }
func (n notifier) Delete(any) error            { n(); return nil }
func (n notifier) Replace([]any, string) error { n(); return nil }
func (n notifier) Resync() error               { return nil }
