package kube

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// Mirror keeps a trimmed copy of a collection, so that a step can look at it often for free.
//
// An informer would go on serving its last state while the server is away, and serves nothing to
// `agent plan`, which starts no watch. A Mirror without a live watch asks the server.
type Mirror[T metav1.Object] struct {
	list  func(context.Context) (runtime.Object, error)
	watch WatchFunc
	// trim returns what is worth keeping of an object, and whether anything is.
	trim func(T) (T, bool)

	mu   sync.Mutex
	live map[string]T // nil without a watch
}

// MirrorNodes mirrors the Nodes' metadata, spec and Ready condition. Heartbeats wake nobody.
func (c *Client) MirrorNodes() *Mirror[*corev1.Node] {
	return &Mirror[*corev1.Node]{
		list: func(ctx context.Context) (runtime.Object, error) {
			return c.Core.Nodes().List(ctx, metav1.ListOptions{})
		},
		watch: c.Core.Nodes().Watch,
		trim: func(node *corev1.Node) (*corev1.Node, bool) {
			kept := &corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec}
			kept.ResourceVersion, kept.ManagedFields = "", nil
			for _, c := range node.Status.Conditions {
				if c.Type == corev1.NodeReady {
					kept.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
				}
			}
			return kept, true
		},
	}
}

// MirrorPendingRequests mirrors the certificate requests that nobody has approved or denied.
func (c *Client) MirrorPendingRequests() *Mirror[*certificatesv1.CertificateSigningRequest] {
	requests := c.Certificates.CertificateSigningRequests()
	return &Mirror[*certificatesv1.CertificateSigningRequest]{
		list: func(ctx context.Context) (runtime.Object, error) {
			return requests.List(ctx, metav1.ListOptions{})
		},
		watch: requests.Watch,
		trim: func(csr *certificatesv1.CertificateSigningRequest) (*certificatesv1.CertificateSigningRequest, bool) {
			return csr, len(csr.Status.Conditions) == 0
		},
	}
}

// List returns the objects in order of name. They are shared: copy one before changing it.
func (m *Mirror[T]) List(ctx context.Context) ([]T, error) {
	m.mu.Lock()
	objects := maps.Clone(m.live)
	m.mu.Unlock()
	if objects == nil {
		var err error
		if objects, _, err = m.fetch(ctx); err != nil {
			return nil, err
		}
	}
	sorted := make([]T, 0, len(objects))
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		sorted = append(sorted, objects[name])
	}
	return sorted, nil
}

// Follow keeps the copy current until ctx ends. It is a Waker, for one step.
func (m *Mirror[T]) Follow(ctx context.Context, wake func()) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) { m.follow(ctx, wake) }, time.Second, 1, false)
}

func (m *Mirror[T]) follow(ctx context.Context, wake func()) {
	objects, version, err := m.fetch(ctx)
	if err != nil {
		return
	}
	w, err := m.watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return
	}
	defer w.Stop()
	m.replace(objects)
	defer m.replace(nil)
	wake()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.ResultChan():
			obj, ok := event.Object.(T)
			if !ok { // the watch has ended, or carries an error
				return
			}
			if m.update(obj, event.Type == watch.Deleted) {
				wake()
			}
		}
	}
}

func (m *Mirror[T]) fetch(ctx context.Context) (objects map[string]T, version string, err error) {
	list, err := m.list(ctx)
	if err != nil {
		return nil, "", err
	}
	if version, err = meta.NewAccessor().ResourceVersion(list); err != nil {
		return nil, "", err
	}
	objects = map[string]T{}
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		if kept, ok := m.trim(item.(T)); ok {
			objects[kept.GetName()] = kept
		}
		return nil
	})
	return objects, version, err
}

func (m *Mirror[T]) replace(objects map[string]T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.live = objects
}

// update reports whether the copy changed.
func (m *Mirror[T]) update(obj T, deleted bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	old, had := m.live[obj.GetName()]
	kept, ok := m.trim(obj)
	if deleted || !ok {
		delete(m.live, obj.GetName())
		return had
	}
	m.live[obj.GetName()] = kept
	return !reflect.DeepEqual(old, kept)
}

// NodeReady reports whether a Node is Ready, and since when it has been as it is.
func NodeReady(node *corev1.Node) (ready bool, since time.Time) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	return false, node.CreationTimestamp.Time
}
