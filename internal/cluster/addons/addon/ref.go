package addon

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// Ref names an object. Records store it.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (r Ref) String() string { return r.stub().String() }

// Get returns the live object, or nil if there is none.
func (r Ref) Get(ctx context.Context, client *kube.Client) (*unstructured.Unstructured, error) {
	live, err := client.Get(ctx, r.stub().Unstructured)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r, err)
	}
	return live, nil
}

// same ignores the API version, since one object can be served in several.
func (r Ref) same(other Ref) bool {
	return r.Name == other.Name && r.Namespace == other.Namespace && r.gvk().GroupKind() == other.gvk().GroupKind()
}

func (r Ref) gvk() schema.GroupVersionKind { return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind) }

func (r Ref) stub() manifest.Object { return manifest.New(r.APIVersion, r.Kind, r.Namespace, r.Name) }

// holdsData reports whether the object is a ConfigMap or a Secret.
func (r Ref) holdsData() bool {
	return r.APIVersion == "v1" && (r.Kind == "ConfigMap" || r.Kind == "Secret")
}
