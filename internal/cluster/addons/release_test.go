package addons

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/test/compat"
)

// record is the part of an add-on's record that decides whether it is applied again.
type record struct {
	Format   int
	Input    string
	Finished bool
	Objects  []map[string]any
}

// The files testdata/release-*.json are the records that the first release wrote for the specs
// beside them. If a digest changes, a newer agent applies that add-on again on running clusters.
func TestRecordsAreThoseThatTheFirstReleaseWrote(t *testing.T) {
	for _, name := range []string{"release-plain", "release-rich"} {
		var want map[string]record
		data, err := os.ReadFile("testdata/" + name + ".json")
		if err == nil {
			err = json.Unmarshal(data, &want)
		}
		if err != nil {
			t.Fatal(err)
		}

		w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
		w.Parameters = map[string]string{"/key": "a", "/token": "b", "/ssh": "c"}
		env := w.Env("")
		env.Spec = readSpec(t, name+".yaml")
		for _, step := range All(env).Steps() {
			if _, err := w.Try(step); err != nil {
				addonstest.WantWait(t, err, "Argo CD has not looked at root yet")
			}
		}
		stored, err := w.API.CoreV1().ConfigMaps("kube-system").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]record{}
		for _, configMap := range stored.Items {
			var r record
			if err := json.Unmarshal([]byte(configMap.Data["record.json"]), &r); err != nil {
				t.Fatal(err)
			}
			for _, object := range r.Objects {
				delete(object, "whole") // these were added since, and are no digests
				delete(object, "uid")
			}
			got[configMap.Name] = r
		}

		// The health check in argocd-cm has gained a timeout since, and calico-node a pattern for its MTU. The
		// add-ons' inputs have not changed, so a running cluster gets those only with its next change to them.
		for _, records := range []map[string]record{got, want} {
			objects := records["nodeboot-addon-argocd"].Objects
			delete(objects[slices.IndexFunc(objects, func(o map[string]any) bool { return o["name"] == "argocd-cm" })], "rendered")
			calico := records["nodeboot-addon-calico"].Objects
			node := calico[slices.IndexFunc(calico, func(o map[string]any) bool { return o["kind"] == "DaemonSet" })]
			delete(node, "rendered")
			delete(node, "live")
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: -release +now:\n%s", name, diff)
		}
	}
}

func TestReleasedClustersRecordsMatchItsSpec(t *testing.T) {
	c, _, err := spec.Open("demo.yaml", compat.Fixture(t, "specs/demo.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	env := addonstest.Offline(t, "")
	env.Spec, env.Endpoint = c, c.Kubernetes.Endpoint
	for _, a := range All(env) {
		if !slices.Contains([]string{"calico", "argocd", "seeds", "root-app"}, a.Name) {
			continue
		}
		var (
			stored corev1.ConfigMap
			r      record
		)
		err := json.Unmarshal(compat.Fixture(t, "kubernetes/nodeboot-addon-"+a.Name+".json"), &stored)
		if err == nil {
			err = json.Unmarshal([]byte(stored.Data["record.json"]), &r)
		}
		if err != nil || a.Input != r.Input {
			t.Errorf("%s: the spec's digest is %s, and the release recorded %s (%v)", a.Name, a.Input, r.Input, err)
		}
	}
}
