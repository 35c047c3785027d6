package handover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// ref names an object.
type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (r ref) String() string { return addons.Object{Unstructured: r.stub()}.String() }

// same ignores the API version, which is only a way to look at an object.
func (r ref) same(other ref) bool {
	return r.Name == other.Name && r.Namespace == other.Namespace && r.Kind == other.Kind &&
		r.stub().GroupVersionKind().Group == other.stub().GroupVersionKind().Group
}

func (r ref) stub() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetAPIVersion(r.APIVersion)
	u.SetKind(r.Kind)
	u.SetNamespace(r.Namespace)
	u.SetName(r.Name)
	return u
}

// item is a rendered object, packed to wait for its turn: as maps it takes ten times the memory.
type item struct {
	entry
	body     []byte
	workload bool
	ifAbsent bool
	fromSSM  map[string]string
	random   string
}

func pack(o addons.Object) (item, error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return item{}, fmt.Errorf("%s: %w", o, err)
	}
	packed := item{body: body, workload: o.IsWorkload(), ifAbsent: o.IfAbsent, fromSSM: o.FromSSM, random: o.Random}
	packed.ref = ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}
	packed.Rendered = addons.Digest(body, o.FromSSM)
	if o.IsCRD() {
		packed.Serves = servedVersion(o.Unstructured)
	}
	return packed, nil
}

func servedVersion(crd *unstructured.Unstructured) string {
	_, group, _ := strings.Cut(crd.GetName(), ".")
	found, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := found.([]any)
	for _, version := range versions {
		if version, ok := version.(map[string]any); ok && version["served"] == true {
			return fmt.Sprint(group, "/", version["name"])
		}
	}
	return ""
}

// served reports whether a CRD is established, and costs far less than reading it.
func served(ctx context.Context, client *kube.Client, crd entry) (bool, error) {
	list, err := client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, crd.Serves)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("list the kinds of %s: %w", crd.Serves, err)
	}
	plural, _, _ := strings.Cut(crd.Name, ".")
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }), nil
}

// trackingAnnotation is how Argo CD marks the objects that it manages.
const trackingAnnotation = "argocd.argoproj.io/tracking-id"

// sighting is what matters of a live object.
type sighting struct {
	exists bool
	// claimed says that Argo CD, Helm or a controller such as External Secrets manages it.
	claimed bool
	digest  string
}

func sight(live *unstructured.Unstructured) sighting {
	if live == nil {
		return sighting{}
	}
	annotations := live.GetAnnotations()
	s := sighting{exists: true, claimed: len(live.GetOwnerReferences()) > 0 ||
		annotations[trackingAnnotation] != "" ||
		annotations["meta.helm.sh/release-name"] != "" ||
		annotations["reconcile.external-secrets.io/data-hash"] != ""}
	if kind := live.GetKind(); kind != "Secret" && kind != "CustomResourceDefinition" {
		content := maps.Clone(live.Object)
		delete(content, "metadata")
		delete(content, "status")
		s.digest = addons.Digest(content)
	}
	return s
}
