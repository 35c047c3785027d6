package manifest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestPatchesWorkAsInAKustomization(t *testing.T) {
	objects := addonstest.Render(t, argocd.New(addonstest.Offline(t, `
argocd:
  patches:
    - patch: |
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: argocd-repo-server}
        spec:
          strategy: {rollingUpdate: {maxSurge: 1}}
          template:
            spec:
              containers:
                - name: argocd-repo-server
                  resources: {limits: {memory: 1Gi}}
        ---
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata: {name: argocd-redis-network-policy}
        $patch: delete
    - target: {kind: Deployment|StatefulSet, name: argocd-.*}
      patch: |
        kind: ignored
        metadata: {name: ignored}
        spec: {template: {spec: {priorityClassName: high}}}
    - target: {labelSelector: app.kubernetes.io/component=redis}
      patch: |
        [{op: add, path: /spec/template/spec/containers/0/args/-, value: "yes"}]
`)))
	repoServer := addonstest.Find(t, objects, "Deployment argocd/argocd-repo-server")
	if c := addonstest.PodSpec(t, repoServer).Containers; len(c) != 1 || c[0].Image == "" || c[0].Resources.Limits.Memory().String() != "1Gi" {
		t.Errorf("containers were not merged by name: %v", c)
	}
	if surge, _, err := unstructured.NestedInt64(repoServer.Object, "spec", "strategy", "rollingUpdate", "maxSurge"); surge != 1 {
		t.Errorf("maxSurge is not the number 1: %v", err)
	}
	for _, name := range []string{"Deployment argocd/argocd-redis", "StatefulSet argocd/argocd-application-controller"} {
		if addonstest.PodSpec(t, addonstest.Find(t, objects, name)).PriorityClassName != "high" {
			t.Errorf("the target missed %s", name)
		}
	}
	args := addonstest.PodSpec(t, addonstest.Find(t, objects, "Deployment argocd/argocd-redis")).Containers[0].Args
	if want := []string{"--save", "", "--appendonly", "no", "yes"}; !slices.Equal(args, want) {
		t.Errorf("Redis's arguments are %q, want %q", args, want)
	}
	if slices.ContainsFunc(objects, func(o manifest.Object) bool { return o.GetKind() == "NetworkPolicy" }) {
		t.Error("$patch: delete left the object")
	}
}

func TestBadPatchIsRefusedWithItsPlace(t *testing.T) {
	redis := &spec.Target{Kind: "Deployment", Name: "argocd-redis"}
	for want, p := range map[string]spec.Patch{
		"it matches no object":             {Target: &spec.Target{Name: "argocd-re"}, Patch: "spec: {}"},
		"a JSON patch needs a target":      {Patch: "[{op: remove, path: /spec}]"},
		"a patch with no target needs":     {Patch: "spec: {}"},
		"a patch is an object":             {Target: redis, Patch: "words"},
		"Deployment argocd/argocd-redis: ": {Target: redis, Patch: "[{op: remove, path: /spec/nothing/here}]"},
		"target: error parsing regexp":     {Target: &spec.Target{Name: "("}, Patch: "spec: {}"},
		"yaml: ":                           {Target: redis, Patch: "spec: ["},
	} {
		addonstest.WantFailure(t, patchArgoCD(t.Context(), t, p), "argocd.patches[0]: "+want)
	}
}

// patchArgoCD skips the spec's own checks, as a node does that runs on a stored spec.
func patchArgoCD(ctx context.Context, t *testing.T, patches ...spec.Patch) error {
	objects := addonstest.Render(t, argocd.New(addonstest.Offline(t, "")))
	objects[0].SetAnnotations(map[string]string{"large": strings.Repeat("x", 700<<10)}) // as upstream's CRDs are
	_, err := manifest.Patch(ctx, objects, patches, "argocd.patches")
	return err
}

// aliasBomb is a few lines that stand for ten million values.
func aliasBomb() string {
	text := "a0: &a0 [x]\n"
	for i := range 7 {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

func TestCostlyPatchesAreRefused(t *testing.T) {
	redis, all := &spec.Target{Kind: "Deployment", Name: "argocd-redis"}, &spec.Target{Kind: ".*"}
	var copies string
	for i := range 15 {
		copies += fmt.Sprintf("- {op: copy, from: /spec, path: /spec/copy%d}\n", i)
	}
	var doublings []spec.Patch
	for operation := range strings.Lines(copies) {
		doublings = append(doublings, spec.Patch{Target: redis, Patch: operation})
	}
	const label = "metadata: {labels: {a: b}}"
	for name, tc := range map[string]struct {
		patches []spec.Patch
		want    string
	}{
		"many patches":                 {slices.Repeat([]spec.Patch{{Target: redis, Patch: label}}, 100), "[64]: there are more than the limit of 64"},
		"many documents":               {[]spec.Patch{{Target: redis, Patch: strings.Repeat(label+"\n---\n", 100)}}, "limit of 64"},
		"broad targets":                {slices.Repeat([]spec.Patch{{Target: all, Patch: label}}, 20), "limit of 8 MiB"},
		"a long list for every object": {[]spec.Patch{{Target: all, Patch: "spec: {volumes: [" + strings.Repeat("{name: a},", 1500) + "]}"}}, "limit of 8 MiB"},
		"nested copies":                {[]spec.Patch{{Target: redis, Patch: copies}}, "exceeding the limit 524288"},
		"a copy in each patch":         {doublings, "grow by more than the limit of 512 KiB"},
		"aliases":                      {[]spec.Patch{{Target: redis, Patch: aliasBomb()}}, "limit of 5000 values"},
		"an alias inside itself":       {[]spec.Patch{{Target: redis, Patch: "spec: &a {again: *a}"}}, "limit of 5000 values"},
		"a long text":                  {[]spec.Patch{{Target: redis, Patch: "spec: " + strings.Repeat("x", 300<<10)}}, "256 KiB"},
	} {
		t.Run(name, func(t *testing.T) { addonstest.WantFailure(t, patchArgoCD(t.Context(), t, tc.patches...), tc.want) })
	}
}

func TestManifestWhoseAliasesExplodeIsRefused(t *testing.T) {
	const header = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	longText := header + "a: &a " + strings.Repeat("x", 100<<10) + "\nb: [" + strings.Repeat("*a,", 50) + "]\n"
	for _, text := range []string{header + aliasBomb(), longText + "---\n" + longText} {
		if _, err := manifest.Parse(t.Context(), []byte(text)); err == nil || !strings.Contains(err.Error(), "aliases expand to more than the limit") {
			t.Errorf("got %v", err)
		}
	}
	objects, err := manifest.Parse(t.Context(), []byte(header+"data: &d {k: v}\nbinaryData: *d\n"))
	if err != nil || manifest.Text(objects[0].Object, "binaryData", "k") != "v" {
		t.Errorf("an ordinary alias gave %v, %v", objects, err)
	}
}

func TestRenderingStopsWhenItsContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, parseErr := manifest.Parse(ctx, []byte("a: b"))
	_, marshalErr := manifest.Marshal(ctx, []manifest.Object{manifest.Namespace("a")})
	for _, err := range []error{parseErr, marshalErr, patchArgoCD(ctx, t, spec.Patch{Target: &spec.Target{}, Patch: "spec: {}"})} {
		if !errors.Is(err, context.Canceled) || fault.Failed(err) {
			t.Errorf("got %v", err)
		}
	}
}
