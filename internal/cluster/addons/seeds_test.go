package addons

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestSeedsComeInOrderWithCRDsBeforeTheirObjects(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	source := addonstest.NewSource()
	source.Files["https://example.com/all.yaml"] = `
# Only a comment.
---
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Widget, metadata: {name: one, resourceVersion: "7"}}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: vault, labels: {written: out}}}
`
	objects, err := Seeds(t.Context(), addonstest.Spec(t, `
namespaces: [apps]
secrets: [{name: key, namespaces: [vault, apps], data: {a: {ssm: /a}}}]
manifests: [{url: "https://example.com/all.yaml", sha256: `+sum+`}]
argocd:
  projects: [dev]
  repositories: [{url: "https://example.com/r.git"}]
`), source)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range objects {
		got = append(got, o.String())
	}
	if diff := cmp.Diff([]string{
		"Namespace apps", "Namespace vault", "Namespace argocd", "Secret vault/key", "Secret apps/key",
		"Secret argocd/" + RepositorySecret("https://example.com/r.git"),
		"CustomResourceDefinition widgets.example.com", "Widget one", "AppProject argocd/default", "AppProject argocd/dev",
	}, got); diff != "" {
		t.Error(diff)
	}
	if vault := find(t, objects, "Namespace vault"); vault.IfAbsent || vault.GetLabels()["written"] != "out" {
		t.Error("the namespace that was written out lost to the implied one")
	}
	if find(t, objects, "Widget one").GetResourceVersion() != "" {
		t.Error("another cluster's resourceVersion was kept")
	}
	if !slices.Equal(source.Asked, []string{"https://example.com/all.yaml " + sum}) {
		t.Errorf("asked for %q", source.Asked)
	}
}

func TestBadSeedIsRefused(t *testing.T) {
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: %q}}\n"
	for want, inline := range map[string]string{
		"manifests[0]: it holds no object":               "# nothing\n",
		"manifests[0]: document 1: an object needs":      "kind: ConfigMap\n",
		"manifests[0]: document 1: error":                "<html>Not Found</html>\n",
		"the seeds describe ConfigMap a twice, differen": fmt.Sprintf(configMap+"---\n"+configMap, "1", "2"),
	} {
		c := addonstest.Spec(t, "")
		c.Manifests = []spec.Manifest{{Inline: inline}}
		_, err := Seeds(t.Context(), c, addonstest.NewSource())
		wantFailure(t, err, want)
	}
}

func TestPastedRootAppKeepsItsOwnRetryPolicy(t *testing.T) {
	c := addonstest.Spec(t, `
argocd:
  rootApp:
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: mine, uid: "1"}
    spec:
      project: default
      source: {repoURL: "https://example.com/r.git", path: apps}
      destination: {server: "https://kubernetes.default.svc"}
      syncPolicy: {retry: {limit: 3}}
    status: {sync: {status: Synced}}
`)
	app := find(t, RootApp(c), "Application argocd/mine")
	if diff := cmp.Diff(fields{"retry": fields{"limit": int64(3)}}, section(app.Object, "spec", "syncPolicy")); diff != "" {
		t.Error(diff)
	}
	if app.GetUID() != "" || app.Object["status"] != nil {
		t.Errorf("another cluster's fields were kept: %v", app.Object)
	}
	if c.ArgoCD.RootApp.Object["status"] == nil {
		t.Error("rendering changed the spec")
	}
}

func TestAdoptedClusterGetsNothingForItsOwnArgoCD(t *testing.T) {
	c := addonstest.Spec(t, `
adopt: true
argocd:
  projects: [dev]
  repositories: [{url: "https://example.com/r.git"}]
  rootApp: {repoURL: "https://example.com/r.git"}
`)
	seeds, err := Seeds(t.Context(), c, addonstest.NewSource())
	if objects := append(seeds, RootApp(c)...); err != nil || len(objects) > 0 {
		t.Errorf("got %v, %v", objects, err)
	}
}
