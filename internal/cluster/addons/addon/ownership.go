package addon

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// TrackingAnnotation is how Argo CD marks the objects that it manages.
const TrackingAnnotation = "argocd.argoproj.io/tracking-id"

// seedManager is the field manager of seeds. A server-side apply removes the fields that the same
// manager set before, so under kube.Manager a seed and an add-on's object of one name would erase
// each other. A seed that an earlier release applied under kube.Manager stays with it, so that a
// field which leaves the spec is still removed.
const seedManager = "nodeboot-seeds"

// Claimed reports whether Argo CD, Helm or a controller such as External Secrets manages an object.
func Claimed(live metav1.Object) bool {
	annotations := live.GetAnnotations()
	return len(live.GetOwnerReferences()) > 0 ||
		annotations[TrackingAnnotation] != "" ||
		annotations["meta.helm.sh/release-name"] != "" ||
		annotations["reconcile.external-secrets.io/data-hash"] != ""
}

// appliedBy returns the fields that a manager has applied and still owns, or nil if there are none.
func appliedBy(live *unstructured.Unstructured, manager string) *metav1.FieldsV1 {
	entries := live.GetManagedFields()
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply
	})
	if i < 0 {
		return nil
	}
	return entries[i].FieldsV1
}

// ownedKeys returns the keys of a ConfigMap or a Secret that a manager has applied, and that
// nobody has changed since.
func ownedKeys(live *unstructured.Unstructured, manager string) []string {
	applied := appliedBy(live, manager)
	var owned map[string]map[string]json.RawMessage
	if applied == nil || json.Unmarshal(applied.GetRawBytes(), &owned) != nil {
		return nil
	}
	var keys []string
	for _, field := range []string{"f:data", "f:stringData"} {
		for name := range owned[field] {
			if key, ok := strings.CutPrefix(name, "f:"); ok {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// foreignKeys returns the keys of a Secret that neither of the agent's managers owns.
func foreignKeys(live *unstructured.Unstructured) []string {
	data, _ := live.Object["data"].(manifest.Fields)
	owned := append(ownedKeys(live, seedManager), ownedKeys(live, kube.Manager)...)
	return slices.DeleteFunc(slices.Collect(maps.Keys(data)), func(key string) bool { return slices.Contains(owned, key) })
}

func containsAll(all, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return !slices.Contains(all, key) })
}
