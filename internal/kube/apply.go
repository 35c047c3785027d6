package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// UnknownKindError says that the API server doesn't serve a kind, as before its CRD is established.
type UnknownKindError struct{ Kind schema.GroupVersionKind }

func (e *UnknownKindError) Error() string {
	return fmt.Sprintf("the API server does not serve %s in %s yet", e.Kind.Kind, e.Kind.GroupVersion())
}

// Apply creates or updates obj by server-side apply, taking over fields that others have set.
func (c *Client) Apply(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.ApplyAs(ctx, Manager, obj)
}

// ApplyAs is Apply under another field manager, and so leaves in place the fields that Apply has set.
func (c *Client) ApplyAs(ctx context.Context, manager string, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(ctx, obj.GroupVersionKind(), obj.GetNamespace())
	if err != nil {
		return nil, err
	}
	live, err := resource.Apply(ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: manager, Force: true})
	if err != nil {
		return nil, fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return live, nil
}

// Get returns the live object of obj's kind and name. It returns nil if there is none, or no such kind.
func (c *Client) Get(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	found, ok, err := c.lookUp(ctx, obj.GroupVersionKind())
	if !ok {
		return nil, err
	}
	live, err := found.in(c.Dynamic, obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// Resource returns the client for a kind. The namespace is "default" if empty, and is ignored for a
// kind that has none. A kind that isn't served gives a fault.Wait around an *UnknownKindError.
func (c *Client) Resource(ctx context.Context, gvk schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, error) {
	found, ok, err := c.lookUp(ctx, gvk)
	if err != nil {
		return nil, err
	}
	if !ok {
		return nil, fault.Wait("%w", &UnknownKindError{gvk})
	}
	return found.in(c.Dynamic, namespace), nil
}

// kinds remembers which resource serves which kind.
type kinds struct {
	mu    sync.Mutex
	known map[schema.GroupVersionKind]kind
}

type kind struct {
	resource   schema.GroupVersionResource
	namespaced bool
}

func (k kind) in(client dynamic.Interface, namespace string) dynamic.ResourceInterface {
	if !k.namespaced {
		return client.Resource(k.resource)
	}
	return client.Resource(k.resource).Namespace(cmp.Or(namespace, metav1.NamespaceDefault))
}

// lookUp asks about one group and version. client-go's RESTMapper would fetch every group again
// for each kind that is missing, and a bootstrap polls for kinds whose CRDs are still being installed.
func (c *Client) lookUp(ctx context.Context, gvk schema.GroupVersionKind) (kind, bool, error) {
	c.kinds.mu.Lock()
	defer c.kinds.mu.Unlock()
	if found, ok := c.kinds.known[gvk]; ok {
		return found, true, nil
	}
	version := gvk.GroupVersion()
	list, err := c.Discovery().ServerResourcesForGroupVersionWithContext(ctx, version.String())
	if apierrors.IsNotFound(err) {
		return kind{}, false, nil
	}
	if err != nil {
		return kind{}, false, fmt.Errorf("list the kinds of %s: %w", version, err)
	}
	if c.kinds.known == nil {
		c.kinds.known = map[schema.GroupVersionKind]kind{}
	}
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") { // a subresource can share its parent's kind
			c.kinds.known[version.WithKind(r.Kind)] = kind{version.WithResource(r.Name), r.Namespaced}
		}
	}
	found, ok := c.kinds.known[gvk]
	return found, ok, nil
}
