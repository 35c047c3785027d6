package addonstest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
)

// Offline returns what `agent render` has: a spec and manifests, but no cluster.
func Offline(t testing.TB, sections string) addon.Env {
	t.Helper()
	return addon.Env{Spec: Spec(t, sections), Endpoint: "10.0.0.5:6443", Fetcher: NewFetcher(), Baked: func(string) string { return "" }}
}

// Render returns the objects of add-ons that must render.
func Render(t testing.TB, addons ...addon.Addon) (all []manifest.Object) {
	t.Helper()
	for _, a := range addons {
		objects, _, err := a.Objects(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, objects...)
	}
	return all
}

// Find returns the object named as "KIND NAMESPACE/NAME".
func Find(t testing.TB, objects []manifest.Object, name string) manifest.Object {
	t.Helper()
	for _, o := range objects {
		if o.String() == name {
			return o
		}
	}
	t.Fatalf("no %s among %v", name, objects)
	return manifest.Object{}
}

// PodSpec returns a workload's pod spec, which must have no unknown field.
func PodSpec(t testing.TB, o manifest.Object) corev1.PodSpec {
	t.Helper()
	var typed corev1.PodSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Pod(), &typed, true); err != nil {
		t.Fatalf("%s: %v", o, err)
	}
	return typed
}
