package kube

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// pageSize bounds how many whole objects a list holds in memory.
const pageSize = 250

// Cache keeps a trimmed copy of a cluster-scoped resource, so that steps can list it often without calling
// the API server. While nobody runs its Watch, as under `agent plan`, List does call.
type Cache[T metav1.Object] struct {
	source *cache.ListWatch
	// trim drops the fields that nobody reads from an object, and reports whether to keep the object at all.
	trim func(T) bool

	// watching guards stop, and is held while the one real watch starts or ends.
	watching sync.Mutex
	stop     func()

	mu       sync.Mutex
	objects  []T // in order of name; nil unless Watch has listed them
	watchers []Signal
}

func newCache[T metav1.Object, List runtime.Object](objects Collection[List], trim func(T) bool) *Cache[T] {
	source := listWatch(objects, metav1.ListOptions{})
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// With a resource version, an API server may ignore the limit.
		page, err := objects.List(ctx, metav1.ListOptions{Limit: pageSize, Continue: options.Continue})
		if apierrors.IsResourceExpired(err) {
			// At that error, client-go would ask for everything at once, and take one page for the whole list.
			return nil, errors.New("etcd was compacted during the list")
		} else if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error { trim(item.(T)); return nil })
	}
	return &Cache[T]{source: source, trim: trim}
}

// List returns the objects in order of name. They are shared: copy one before changing it. While the cache is
// watched, an object that hasn't changed is the same pointer each time.
func (c *Cache[T]) List(ctx context.Context) ([]T, error) {
	c.mu.Lock()
	objects := slices.Clone(c.objects)
	c.mu.Unlock()
	if objects != nil {
		return objects, nil
	}
	err := pager.New(c.source.ListWithContext).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		if c.trim(item.(T)) {
			objects = append(objects, item.(T))
		}
		return nil
	})
	return sortedByName(objects), err
}

// Find returns the object of a name in what List has returned, or nil.
func Find[T metav1.Object](listed []T, name string) (object T) {
	if at, found := search(listed, name); found {
		return listed[at]
	}
	return object
}

func search[T metav1.Object](sorted []T, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(object T, name string) int { return strings.Compare(object.GetName(), name) })
}

func sortedByName[T metav1.Object](objects []T) []T {
	slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Watch keeps the copy current until ctx ends. It is a WatchFunc, and all its callers share one watch.
//
// Whoever hears of a change goes through all the objects. So the more there are, the longer changes are
// gathered: for half a second at 5,000.
func (c *Cache[T]) Watch(ctx context.Context, changed func()) {
	woken := make(Signal, 1)
	defer c.join(ctx, woken)()
	for {
		select {
		case <-woken:
			changed()
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		gather := time.Duration(len(c.objects)/100) * 10 * time.Millisecond
		c.mu.Unlock()
		select {
		case <-time.After(gather):
		case <-ctx.Done():
		}
	}
}

// join starts the real watch for the first watcher, and leave ends it for the last.
func (c *Cache[T]) join(ctx context.Context, woken Signal) (leave func()) {
	c.watching.Lock()
	defer c.watching.Unlock()
	c.edit(func() bool { c.watchers = append(c.watchers, woken); return c.objects != nil })
	if c.stop == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var reflector sync.WaitGroup
		reflector.Go(func() { reflectInto(ctx, store[T]{c}, c.source) })
		c.stop = func() { cancel(); reflector.Wait() }
	}
	return func() {
		c.watching.Lock()
		defer c.watching.Unlock()
		if len(c.watchers) == 1 {
			c.stop()
			c.stop = nil
		}
		c.edit(func() bool {
			if c.watchers = slices.DeleteFunc(c.watchers, func(other Signal) bool { return other == woken }); c.stop == nil {
				c.objects = nil
			}
			return false
		})
	}
}

// edit makes a change under the lock, and wakes the watchers if it reports that something changed.
func (c *Cache[T]) edit(change func() (changed bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !change() {
		return
	}
	for _, woken := range c.watchers {
		woken.Send()
	}
}

// put stores an object or removes it, and reports whether that changed anything.
func (c *Cache[T]) put(object T, wanted bool) bool {
	switch at, had := search(c.objects, object.GetName()); {
	case wanted && !had:
		c.objects = slices.Insert(c.objects, at, object)
	case had && !wanted:
		c.objects = slices.Delete(c.objects, at, at+1)
	case had && !reflect.DeepEqual(c.objects[at], object):
		c.objects[at] = object
	default:
		return false
	}
	return true
}

// store is a Cache as client-go's reflector fills it.
type store[T metav1.Object] struct{ *Cache[T] }

func (s store[T]) Add(object any) error { return s.Update(object) }
func (s store[T]) Resync() error        { return nil }

func (s store[T]) Update(object any) error {
	s.edit(func() bool { return s.put(object.(T), s.trim(object.(T))) })
	return nil
}

func (s store[T]) Delete(object any) error {
	s.edit(func() bool { return s.put(object.(T), false) })
	return nil
}

func (s store[T]) Replace(objects []any, _ string) error {
	kept := []T{}
	for _, object := range objects {
		if s.trim(object.(T)) {
			kept = append(kept, object.(T))
		}
	}
	s.edit(func() bool { s.objects = sortedByName(kept); return true })
	return nil
}

// Derived remembers what has been worked out from each of a Cache's objects, until the object changes.
// Its zero value is ready for use.
type Derived[T comparable, V any] struct{ known map[T]V }

// Of returns the value of each object, in order, and calls derive only for those that are new.
func (d *Derived[T, V]) Of(objects []T, derive func(T) V) []V {
	values, known := make([]V, len(objects)), make(map[T]V, len(objects))
	for i, object := range objects {
		value, has := d.known[object]
		if !has {
			value = derive(object)
		}
		values[i], known[object] = value, value
	}
	d.known = known
	return values
}
