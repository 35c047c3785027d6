package handover

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

// world is a cluster in memory, with SSM and a mirror beside it.
type world struct {
	t          *testing.T
	api        *kubetest.Cluster
	source     *addonstest.Source
	parameters map[string]string
	image      artifact.Inventory
	// slowCRDs keeps CRDs from becoming established.
	slowCRDs bool
}

func newWorld(t *testing.T, objects ...runtime.Object) *world {
	w := &world{t: t, api: kubetest.New(t, objects...), source: addonstest.NewSource(), parameters: map[string]string{}}
	for version, kinds := range map[string][]string{
		"v1":                           {"Namespace", "ConfigMap", "Secret"},
		"apps/v1":                      {"Deployment", "DaemonSet", "StatefulSet"},
		"apiextensions.k8s.io/v1":      {"CustomResourceDefinition"},
		"rbac.authorization.k8s.io/v1": {"ClusterRole"},
		"networking.k8s.io/v1":         {"NetworkPolicy"},
	} {
		for _, kind := range kinds {
			w.api.Serve(schema.FromAPIVersionAndKind(version, kind), kind != "Namespace" && kind != "ClusterRole" && kind != "CustomResourceDefinition")
		}
	}
	w.api.Untyped.PrependReactor("patch", "customresourcedefinitions", func(action clienttesting.Action) (bool, runtime.Object, error) {
		crd := &unstructured.Unstructured{}
		err := crd.UnmarshalJSON(action.(clienttesting.PatchAction).GetPatch())
		if kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind"); !w.slowCRDs {
			w.api.Serve(schema.FromAPIVersionAndKind(servedVersion(crd), kind), true)
		}
		return err != nil, nil, err
	})
	return w
}

func readyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// agent stands for a steward that has just started with this spec, and remembers nothing.
func (w *world) agent(sections string) Cluster {
	return Cluster{
		Client: w.api.Client, Spec: addonstest.Spec(w.t, sections), Source: w.source,
		Image: func() artifact.Inventory { return w.image },
		Secrets: func(_ context.Context, names ...string) (map[string]string, error) {
			for _, name := range names {
				if w.parameters[name] == "" {
					return nil, fault.Wait("SSM has no parameter %s", name)
				}
			}
			return w.parameters, nil
		},
	}
}

// try does what the engine does, and returns what was applied and deleted, in order.
func (w *world) try(a *Addon) (writes []string, err error) {
	w.t.Helper()
	w.api.Untyped.ClearActions()
	state, err := a.Check(w.t.Context())
	if early := w.writes(); len(early) > 0 {
		w.t.Errorf("a check wrote %q", early)
	}
	if err != nil || len(state.Changes) == 0 {
		return nil, err
	}
	if err := a.Apply(w.t.Context()); err != nil {
		return w.writes(), err
	}
	if state, err = a.Check(w.t.Context()); len(state.Changes) > 0 {
		w.t.Errorf("applied, and still to do: %v", state.Changes)
	}
	return w.writes(), err
}

func (w *world) writes() (writes []string) {
	for _, action := range w.api.Untyped.Actions() {
		switch action := action.(type) {
		case clienttesting.PatchActionImpl:
			if action.PatchType != types.ApplyPatchType {
				w.t.Errorf("%s was not applied server-side", action.Name)
			}
			writes = append(writes, action.Resource.Resource+"/"+action.Name)
		case clienttesting.DeleteActionImpl:
			writes = append(writes, "delete "+action.Name)
		}
	}
	return writes
}

func (w *world) install(a *Addon) []string {
	w.t.Helper()
	writes, err := w.try(a)
	if err != nil {
		w.t.Fatal(err)
	}
	return writes
}

// wantWrites installs a, and checks that it writes exactly these, in any order.
func (w *world) wantWrites(a *Addon, want ...string) {
	w.t.Helper()
	got := w.install(a)
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Errorf("wrote %q, want %q", got, want)
	}
}

// put writes an object as somebody else would.
func (w *world) put(text string) {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	err := yaml.Unmarshal([]byte(text), object)
	if err == nil {
		_, err = w.api.Apply(w.t.Context(), object)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) remove(r ref) {
	w.t.Helper()
	resource, err := w.api.Resource(w.t.Context(), r.stub().GroupVersionKind(), r.Namespace)
	if err == nil {
		err = resource.Delete(w.t.Context(), r.Name, metav1.DeleteOptions{})
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) secret(namespace, name, key string) string {
	w.t.Helper()
	live, err := w.api.Get(w.t.Context(), ref{"v1", "Secret", namespace, name}.stub())
	if live == nil {
		w.t.Fatalf("no Secret %s: %v", name, err)
	}
	encoded, _, _ := unstructured.NestedString(live.Object, "data", key)
	value, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(value)
}

func wantWait(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || fault.Failed(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a wait that says %q", err, words)
	}
}
