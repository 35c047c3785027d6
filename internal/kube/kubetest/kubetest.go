// Package kubetest gives tests a kube.Client whose cluster lives in memory.
package kubetest

import (
	"context"
	"slices"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	dynamic "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/kube"
)

// Cluster is client-go's fakes behind a kube.Client. The typed and the dynamic clients keep
// separate objects, and an apply replaces the whole object except for its status.
type Cluster struct {
	*kube.Client
	// Typed and Untyped record the calls made, and take reactors.
	Typed   *fake.Clientset
	Untyped *dynamic.FakeDynamicClient

	served *served
}

// New returns a cluster whose typed clients see objects. Its dynamic client knows no kind until Serve.
func New(t testing.TB, objects ...runtime.Object) *Cluster {
	t.Helper()
	c := &Cluster{Typed: fake.NewSimpleClientset(objects...), Untyped: dynamic.NewSimpleDynamicClient(runtime.NewScheme())}
	c.served = &served{DiscoveryInterfaces: c.Typed.Discovery(), kinds: map[string][]metav1.APIResource{}}
	c.Untyped.PrependReactor("patch", "*", c.apply)
	c.Client = &kube.Client{Interface: clientset{c.Typed, c.served}, Dynamic: c.Untyped, Raw: raw}
	return c
}

// Serve makes a kind known to discovery, and so to Apply, Get and Resource.
func (c *Cluster) Serve(gvk schema.GroupVersionKind, namespaced bool) {
	c.served.mu.Lock()
	defer c.served.mu.Unlock()
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	version := gvk.GroupVersion().String()
	c.served.kinds[version] = append(c.served.kinds[version], metav1.APIResource{Name: resource.Resource, Kind: gvk.Kind, Namespaced: namespaced})
}

type clientset struct {
	*fake.Clientset
	served *served
}

func (c clientset) Discovery() discovery.DiscoveryInterfaces { return c.served }

// served replaces client-go's fake discovery, whose kinds can't change while it is in use.
type served struct {
	discovery.DiscoveryInterfaces
	mu    sync.Mutex
	kinds map[string][]metav1.APIResource
}

func (s *served) ServerResourcesForGroupVersionWithContext(_ context.Context, version string) (*metav1.APIResourceList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kinds[version] == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, version)
	}
	return &metav1.APIResourceList{GroupVersion: version, APIResources: slices.Clone(s.kinds[version])}, nil
}

func raw(_ context.Context, path string) ([]byte, error) {
	if path == "/readyz" {
		return []byte("ok"), nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
}

func (c *Cluster) apply(action clienttesting.Action) (bool, runtime.Object, error) {
	patch, ok := action.(clienttesting.PatchAction)
	if !ok || patch.GetPatchType() != types.ApplyPatchType {
		return false, nil, nil
	}
	obj := &unstructured.Unstructured{}
	if err := obj.UnmarshalJSON(patch.GetPatch()); err != nil {
		return true, nil, err
	}
	tracker, resource, namespace := c.Untyped.Tracker(), patch.GetResource(), patch.GetNamespace()
	obj.SetNamespace(namespace)
	old, err := tracker.Get(resource, namespace, patch.GetName())
	if err != nil {
		return true, obj, tracker.Create(resource, obj, namespace)
	}
	if old, ok := old.(*unstructured.Unstructured); ok && old.Object["status"] != nil {
		obj.Object["status"] = old.Object["status"]
	}
	return true, obj, tracker.Update(resource, obj, namespace)
}
