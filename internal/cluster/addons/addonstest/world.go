package addonstest

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

// World is a cluster in memory, with SSM and a mirror beside it.
//
// Its server-side apply keeps track of field managers, as the API server's does. A workload that is
// applied is healthy at once, unless the test has given the typed client one of that name.
type World struct {
	API        *kubetest.Cluster
	Fetcher    *Fetcher
	Parameters map[string]string
	// Baked holds the versions of the image's manifests, by name.
	Baked    map[string]string
	Endpoint string
	// SlowCRDs keeps CRDs from becoming established.
	SlowCRDs bool

	t *testing.T
}

// NewWorld returns a world whose typed clients see objects.
func NewWorld(t *testing.T, objects ...runtime.Object) *World {
	w := &World{
		t: t, API: kubetest.New(t, objects...), Fetcher: NewFetcher(),
		Parameters: map[string]string{}, Baked: map[string]string{}, Endpoint: "10.0.0.5:6443",
	}
	for version, kinds := range map[string][]string{
		"v1":                           {"Namespace", "ConfigMap", "Secret"},
		"apps/v1":                      {"Deployment", "DaemonSet", "StatefulSet"},
		"apiextensions.k8s.io/v1":      {manifest.CRDKind},
		"rbac.authorization.k8s.io/v1": {"ClusterRole"},
		"networking.k8s.io/v1":         {"NetworkPolicy"},
	} {
		for _, kind := range kinds {
			w.API.Serve(schema.FromAPIVersionAndKind(version, kind), kind != "Namespace" && kind != "ClusterRole" && kind != manifest.CRDKind)
		}
	}
	w.API.Untyped.PrependReactor("patch", "*", w.apply)
	return w
}

func (w *World) apply(action clienttesting.Action) (bool, runtime.Object, error) {
	patch, ok := action.(clienttesting.PatchActionImpl)
	if !ok || patch.PatchType != types.ApplyPatchType {
		return false, nil, nil
	}
	applied := &unstructured.Unstructured{}
	if err := applied.UnmarshalJSON(patch.Patch); err != nil {
		return true, nil, err
	}
	tracker, kind := w.API.Untyped.Tracker(), applied.GroupVersionKind()
	live, missing := tracker.Get(patch.Resource, patch.Namespace, patch.Name)
	if missing != nil {
		live = manifest.New(applied.GetAPIVersion(), kind.Kind, patch.Namespace, patch.Name).Unstructured
		live.(*unstructured.Unstructured).SetUID(types.UID(rand.Text()))
	}
	merged, err := managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), kind).
		Apply(live, applied, patch.PatchOptions.FieldManager, true)
	if err != nil {
		return true, nil, err
	}
	w.runControllers(applied)
	if missing != nil {
		return true, merged, tracker.Create(patch.Resource, merged, patch.Namespace)
	}
	return true, merged, tracker.Update(patch.Resource, merged, patch.Namespace)
}

func (w *World) runControllers(applied *unstructured.Unstructured) {
	namespace, name := applied.GetNamespace(), applied.GetName()
	var workload runtime.Object
	switch applied.GetKind() {
	case "Deployment":
		workload = Deployment(namespace, name, 1)
	case "DaemonSet":
		workload = DaemonSet(namespace, name, 1)
	case "StatefulSet":
		workload = &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Status: appsv1.StatefulSetStatus{ReadyReplicas: 1}}
	case manifest.CRDKind:
		_, group, _ := strings.Cut(name, ".")
		version := manifest.Text(manifest.List(applied.Object, "spec", "versions")[0], "name")
		if !w.SlowCRDs {
			w.API.Serve(schema.GroupVersionKind{Group: group, Version: version, Kind: manifest.Text(applied.Object, "spec", "names", "kind")}, true)
		}
	}
	if workload != nil {
		_ = w.API.Typed.Tracker().Add(workload) // one that is there already stays
	}
}

// Env stands for a steward that has just started with these sections of a spec.
func (w *World) Env(sections string) addon.Env {
	return addon.Env{
		Spec: Spec(w.t, sections), Endpoint: w.Endpoint, Fetcher: w.Fetcher, Kube: w.API.Client,
		Baked: func(name string) string { return w.Baked[name] },
		Secrets: func(_ context.Context, names ...string) (map[string]string, error) {
			for _, name := range names {
				if w.Parameters[name] == "" {
					return nil, fault.Wait("SSM has no parameter %s", name)
				}
			}
			return w.Parameters, nil
		},
	}
}

// Try checks a step, applies what it found and checks again, as the engine does. It returns the
// writes of the dynamic client in order, as RESOURCE/NAME, "patch NAME" or "delete NAME".
func (w *World) Try(step engine.Step) (writes []string, err error) {
	w.t.Helper()
	w.API.Untyped.ClearActions()
	finding, err := step.Check(w.t.Context(), nil)
	if early := w.writes(); len(early) > 0 {
		w.t.Errorf("a check wrote %q", early)
	}
	if err != nil || len(finding.Changes) == 0 {
		return nil, err
	}
	if err := finding.Apply.Run(w.t.Context(), nil); err != nil {
		return w.writes(), err
	}
	if finding, err = step.Check(w.t.Context(), nil); len(finding.Changes) > 0 {
		w.t.Errorf("applied, and still to do: %v", finding.Changes)
	}
	return w.writes(), err
}

func (w *World) writes() (writes []string) {
	for _, action := range w.API.Untyped.Actions() {
		switch action := action.(type) {
		case clienttesting.PatchActionImpl:
			if action.PatchType == types.ApplyPatchType {
				writes = append(writes, action.Resource.Resource+"/"+action.Name)
			} else {
				writes = append(writes, "patch "+action.Name)
			}
		case clienttesting.DeleteActionImpl:
			writes = append(writes, "delete "+action.Name)
		}
	}
	return writes
}

// Install is Try for a step that must succeed.
func (w *World) Install(step engine.Step) (writes []string) {
	w.t.Helper()
	writes, err := w.Try(step)
	if err != nil {
		w.t.Fatal(err)
	}
	return writes
}

// WantWrites is Install for a step that must make exactly these writes, in any order.
func (w *World) WantWrites(step engine.Step, want ...string) {
	w.t.Helper()
	if got := w.Install(step); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		w.t.Errorf("wrote %q, want %q", got, want)
	}
}

// Put applies an object, written as YAML, as a person would.
func (w *World) Put(text string) { w.t.Helper(); w.PutAs("kubectl", text) }

// PutAs is Put under a given field manager.
func (w *World) PutAs(manager, text string) {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	err := yaml.Unmarshal([]byte(text), object)
	if err == nil {
		_, err = w.API.ApplyAs(w.t.Context(), manager, object)
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// Delete deletes an object of the dynamic client.
func (w *World) Delete(apiVersion, kind, namespace, name string) {
	w.t.Helper()
	resource, err := w.API.Resource(w.t.Context(), schema.FromAPIVersionAndKind(apiVersion, kind), namespace)
	if err == nil {
		err = resource.Delete(w.t.Context(), name, metav1.DeleteOptions{})
	}
	if err != nil {
		w.t.Fatal(err)
	}
}

// DeleteRecord deletes the record of an add-on.
func (w *World) DeleteRecord(name string) {
	w.t.Helper()
	if err := w.API.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(w.t.Context(), "nodeboot-addon-"+name, metav1.DeleteOptions{}); err != nil {
		w.t.Fatal(err)
	}
}

// Value returns a key's value in a ConfigMap or a Secret, or "".
func (w *World) Value(kind, namespace, name, key string) string {
	w.t.Helper()
	live, err := addon.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}.Get(w.t.Context(), w.API.Client)
	if live == nil {
		w.t.Fatalf("no %s %s: %v", kind, name, err)
	}
	value := manifest.Text(live.Object, "data", key)
	if kind != "Secret" {
		return value
	}
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		w.t.Fatal(err)
	}
	return string(decoded)
}

// ReadyNode returns a Node that is Ready.
func ReadyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// Deployment returns one that wants one pod, and has that many ready.
func Deployment(namespace, name string, ready int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": name}}},
		Status:     appsv1.DeploymentStatus{ReadyReplicas: ready},
	}
}

// DaemonSet returns one that wants one pod, and has that many ready.
func DaemonSet(namespace, name string, ready int32) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": name}}},
		Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: 1, NumberReady: ready},
	}
}

// Pod returns an old pod of a workload, on the node "master". Its status is written as YAML.
func Pod(t testing.TB, namespace, workload, status string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workload + "-a", Labels: map[string]string{"k8s-app": workload}},
		Spec:       corev1.PodSpec{NodeName: "master"},
	}
	if err := yaml.UnmarshalStrict([]byte(status), &pod.Status); err != nil {
		t.Fatal(err)
	}
	return pod
}

// WantWait wants an error that can pass by itself, and says words.
func WantWait(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || fault.Failed(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a wait that says %q", err, words)
	}
}

// WantFailure wants an error that needs a person, has a hint, and says words.
func WantFailure(t testing.TB, err error, words string) {
	t.Helper()
	if !fault.Failed(err) || !strings.Contains(err.Error(), words) || fault.Remedy(err) == "" {
		t.Errorf("got %v, want a failure with a hint that says %q", err, words)
	}
}
