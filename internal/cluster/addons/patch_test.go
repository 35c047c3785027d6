package addons

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestPatchesWorkAsInAKustomization(t *testing.T) {
	objects := render(t, `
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
`)
	repoServer := find(t, objects, "Deployment argocd/argocd-repo-server")
	if c := podSpec(t, repoServer).Containers; len(c) != 1 || c[0].Image == "" || c[0].Resources.Limits.Memory().String() != "1Gi" {
		t.Errorf("containers were not merged by name: %v", c)
	}
	if surge, _, err := unstructured.NestedInt64(repoServer.Object, "spec", "strategy", "rollingUpdate", "maxSurge"); surge != 1 {
		t.Errorf("maxSurge is not the number 1: %v", err)
	}
	for _, name := range []string{"Deployment argocd/argocd-redis", "StatefulSet argocd/argocd-application-controller"} {
		if podSpec(t, find(t, objects, name)).PriorityClassName != "high" {
			t.Errorf("the target missed %s", name)
		}
	}
	args := podSpec(t, find(t, objects, "Deployment argocd/argocd-redis")).Containers[0].Args
	if want := []string{"--save", "", "--appendonly", "no", "yes"}; !slices.Equal(args, want) {
		t.Errorf("Redis's arguments are %q, want %q", args, want)
	}
	if slices.ContainsFunc(objects, func(o Object) bool { return o.GetKind() == "NetworkPolicy" }) {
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
		c := addonstest.Spec(t, "")
		c.ArgoCD.Patches = []spec.Patch{p}
		_, err := Render(t.Context(), c, artifact.Inventory{}, addonstest.NewSource(), "")
		wantFailure(t, err, "argocd.patches[0]: "+want)
	}
}
