// Package kubetest gives tests a kube.Client whose cluster lives in memory.
package kubetest

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	dynamic "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1/fake"
	certificates "k8s.io/client-go/kubernetes/typed/certificates/v1/fake"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1/fake"
	core "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	rbac "k8s.io/client-go/kubernetes/typed/rbac/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/kube"
)

// Cluster is client-go's fakes behind a kube.Client. The typed and the dynamic clients keep
// separate objects, and an apply replaces the whole object but for its status.
type Cluster struct {
	*kube.Client
	// Typed and Untyped record the calls made, and take reactors.
	Typed   *clienttesting.Fake
	Untyped *dynamic.FakeDynamicClient

	mu     sync.Mutex
	served map[string][]metav1.APIResource
}

// New returns a cluster whose typed clients see objects. Its dynamic client knows no kind until Serve.
func New(t testing.TB, objects ...runtime.Object) *Cluster {
	t.Helper()
	tracker := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	for _, obj := range objects {
		if err := tracker.Add(obj); err != nil {
			t.Fatal(err)
		}
	}
	typed := &clienttesting.Fake{}
	typed.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	typed.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		w, err := tracker.Watch(action.GetResource(), action.GetNamespace())
		return true, w, err
	})
	c := &Cluster{Typed: typed, Untyped: dynamic.NewSimpleDynamicClient(runtime.NewScheme()), served: map[string][]metav1.APIResource{}}
	c.Untyped.PrependReactor("patch", "*", c.apply)
	c.Client = &kube.Client{Dynamic: c.Untyped, Raw: c.raw}
	coreV1, rbacV1 := &core.FakeCoreV1{Fake: typed}, &rbac.FakeRbacV1{Fake: typed}
	c.Core.Nodes = func() kube.Nodes { return coreV1.Nodes() }
	c.Core.Pods = func(ns string) kube.Pods { return coreV1.Pods(ns) }
	c.Core.ConfigMaps = func(ns string) kube.ConfigMaps { return coreV1.ConfigMaps(ns) }
	c.Core.Secrets = func(ns string) kube.Secrets { return coreV1.Secrets(ns) }
	c.Apps.Deployments = func(ns string) kube.Deployments { return (&apps.FakeAppsV1{Fake: typed}).Deployments(ns) }
	c.RBAC.Roles = func(ns string) kube.Roles { return rbacV1.Roles(ns) }
	c.RBAC.RoleBindings = func(ns string) kube.RoleBindings { return rbacV1.RoleBindings(ns) }
	c.RBAC.ClusterRoleBindings = func() kube.ClusterRoleBindings { return rbacV1.ClusterRoleBindings() }
	c.Certificates.CertificateSigningRequests = func() kube.Requests {
		return (&certificates.FakeCertificatesV1{Fake: typed}).CertificateSigningRequests()
	}
	c.Coordination.Leases = func(ns string) kube.Leases { return (&coordination.FakeCoordinationV1{Fake: typed}).Leases(ns) }
	return c
}

// Serve makes a kind known to Apply, Get and Resource.
func (c *Cluster) Serve(gvk schema.GroupVersionKind, namespaced bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	version := gvk.GroupVersion().String()
	c.served[version] = append(c.served[version], metav1.APIResource{Name: resource.Resource, Kind: gvk.Kind, Namespaced: namespaced})
}

func (c *Cluster) raw(_ context.Context, path string) ([]byte, error) {
	if path == "/readyz" {
		return []byte("ok"), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	resources, ok := c.served[strings.TrimPrefix(strings.TrimPrefix(path, "/apis/"), "/api/")]
	if !ok {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
	}
	return json.Marshal(metav1.APIResourceList{APIResources: resources})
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
