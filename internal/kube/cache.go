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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// Cache keeps a trimmed copy of a cluster-scoped resource, so that a step can list it often
// without calling the API server. While nobody runs its Watch, as under `agent plan`, List does call.
type Cache[T metav1.Object] struct {
	source *cache.ListWatch
	// trim returns what is worth keeping of an object, and whether anything is.
	trim func(T) (T, bool)

	mu      sync.Mutex
	objects map[string]T // nil unless Watch has listed them
}

// CacheNodes caches the Nodes' metadata, spec, Ready condition and kubelet's version, and the control
// planes' addresses. A heartbeat is not a change.
func (c *Client) CacheNodes() *Cache[*corev1.Node] {
	return &Cache[*corev1.Node]{
		source: listWatch(c.CoreV1().Nodes(), metav1.ListOptions{}),
		trim: func(node *corev1.Node) (*corev1.Node, bool) {
			kept := &corev1.Node{ObjectMeta: node.ObjectMeta, Spec: node.Spec}
			kept.ResourceVersion, kept.ManagedFields = "", nil
			kept.Status.NodeInfo.KubeletVersion = node.Status.NodeInfo.KubeletVersion
			if _, marked := node.Labels[kubeadm.ControlPlaneRole]; marked {
				kept.Status.Addresses = node.Status.Addresses
			}
			for _, c := range node.Status.Conditions {
				if c.Type == corev1.NodeReady {
					kept.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
				}
			}
			return kept, true
		},
	}
}

// CachePendingRequests caches the certificate requests that nobody has approved or denied.
func (c *Client) CachePendingRequests() *Cache[*certificatesv1.CertificateSigningRequest] {
	return &Cache[*certificatesv1.CertificateSigningRequest]{
		source: listWatch(c.CertificatesV1().CertificateSigningRequests(), metav1.ListOptions{}),
		trim: func(csr *certificatesv1.CertificateSigningRequest) (*certificatesv1.CertificateSigningRequest, bool) {
			return csr, len(csr.Status.Conditions) == 0
		},
	}
}

// List returns the objects in order of name. They are shared: copy one before changing it.
func (c *Cache[T]) List(ctx context.Context) ([]T, error) {
	c.mu.Lock()
	objects := maps.Clone(c.objects)
	c.mu.Unlock()
	if objects == nil {
		objects = map[string]T{}
		err := pager.New(c.source.ListWithContext).EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			c.put(objects, item.(T))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	sorted := make([]T, 0, len(objects))
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		sorted = append(sorted, objects[name])
	}
	return sorted, nil
}

// Watch keeps the copy current until ctx ends. It is a WatchFunc, for one step.
func (c *Cache[T]) Watch(ctx context.Context, changed func()) {
	reflectInto(ctx, store[T]{c, changed}, c.source)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects = nil
}

// put reports whether objects changed.
func (c *Cache[T]) put(objects map[string]T, object T) bool {
	old, had := objects[object.GetName()]
	kept, wanted := c.trim(object)
	if !wanted {
		delete(objects, object.GetName())
		return had
	}
	objects[object.GetName()] = kept
	return !reflect.DeepEqual(old, kept)
}

// store is a Cache as client-go's reflector fills it.
type store[T metav1.Object] struct {
	*Cache[T]
	changed func()
}

func (s store[T]) Add(object any) error { return s.Update(object) }
func (s store[T]) Resync() error        { return nil }

func (s store[T]) Update(object any) error {
	return s.edit(func() bool { return s.put(s.objects, object.(T)) })
}

func (s store[T]) Delete(object any) error {
	return s.edit(func() bool {
		_, had := s.objects[object.(T).GetName()]
		delete(s.objects, object.(T).GetName())
		return had
	})
}

func (s store[T]) Replace(objects []any, _ string) error {
	return s.edit(func() bool {
		s.objects = map[string]T{}
		for _, object := range objects {
			s.put(s.objects, object.(T))
		}
		return true
	})
}

func (s store[T]) edit(change func() (changed bool)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change() {
		s.changed()
	}
	return nil
}

// NodeReady reports whether a Node is Ready, and when that last changed.
func NodeReady(node *corev1.Node) (ready bool, since time.Time) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	return false, node.CreationTimestamp.Time
}
