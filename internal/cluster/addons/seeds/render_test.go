package seeds

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestSeedsComeInOrderWithCRDsBeforeTheirObjects(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	fetcher := addonstest.NewFetcher()
	fetcher.Files["https://example.com/all.yaml"] = `
# Only a comment.
---
apiVersion: v1
kind: List
items:
  - {apiVersion: example.com/v1, kind: Widget, metadata: {name: one, resourceVersion: "7"}}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: vault, labels: {written: out}}}
`
	env := addonstest.Offline(t, `
namespaces: [apps]
secrets: [{name: key, namespaces: [vault, apps], data: {a: {ssm: /a}}}]
manifests: [{url: "https://example.com/all.yaml", sha256: `+sum+`}]
argocd:
  projects: [dev]
  repositories: [{url: "https://example.com/r.git"}]
`)
	env.Fetcher = fetcher
	objects := addonstest.Render(t, New(env))
	var got []string
	for _, o := range objects {
		got = append(got, o.String())
	}
	if diff := cmp.Diff([]string{
		"Namespace apps", "Namespace vault", "Namespace argocd", "Secret vault/key", "Secret apps/key",
		"Secret argocd/repo-" + manifest.Digest("https://example.com/r.git"),
		"CustomResourceDefinition widgets.example.com", "Widget one", "AppProject argocd/default", "AppProject argocd/dev",
	}, got); diff != "" {
		t.Error(diff)
	}
	if vault := addonstest.Find(t, objects, "Namespace vault"); vault.IfAbsent || vault.GetLabels()["written"] != "out" {
		t.Error("the namespace that was written out lost to the implied one")
	}
	if addonstest.Find(t, objects, "Widget one").GetResourceVersion() != "" {
		t.Error("another cluster's resourceVersion was kept")
	}
	if !slices.Equal(fetcher.Asked, []string{"https://example.com/all.yaml " + sum}) {
		t.Errorf("asked for %q", fetcher.Asked)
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
		env := addonstest.Offline(t, "")
		env.Spec.Manifests = []spec.Manifest{{Inline: inline}}
		_, err := render(t.Context(), env)
		addonstest.WantFailure(t, err, want)
	}
}
