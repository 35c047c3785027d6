package steps

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func addonsNode(t *testing.T, sections string) (*Env, *kubetest.Cluster) {
	e, _ := newEnv(t, "control-plane", sections)
	api := kubetest.New(t)
	e.Kube = api.Client
	return e, api
}

func TestCalicoIsLeftToItsOperatorAndReported(t *testing.T) {
	n, api := addonsNode(t, "")
	operator := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": map[string]any{"namespace": "tigera-operator", "name": "tigera-operator"},
	}}
	api.Serve(operator.GroupVersionKind(), true)
	if _, err := api.Apply(t.Context(), operator); err != nil {
		t.Fatal(err)
	}
	finding, err := calico(n).Check(t.Context(), n.View)
	if err != nil || len(finding.Changes) > 0 || !strings.Contains(finding.Warning, "tigera-operator") {
		t.Errorf("got %+v, %v", finding, err)
	}
}

func TestAdoptedClusterKeepsItsAddons(t *testing.T) {
	n, _ := addonsNode(t, `
adopt: true
defaults: {taints: ["role=master:NoSchedule"]}
argocd: {rootApp: {repoURL: "https://example.com/r.git"}}`)
	for _, outcome := range engine.Plan(t.Context(), n.View, []engine.Step{coreDNS(n), calico(n), argoCD(n), seeds(n), rootApp(n)}) {
		if outcome.Err != nil || len(outcome.Finding.Changes) > 0 {
			t.Errorf("%s: %+v, %v", outcome.Step.Name, outcome.Finding, outcome.Err)
		}
	}
}

func TestGitOpsIsDoneAtOnceWithNoRootApp(t *testing.T) {
	n, _ := addonsNode(t, "")
	step := gitOps(n)
	if _, err := step.Check(t.Context(), n.View); err != nil || len(step.Needs) > 0 || !step.Advisory {
		t.Errorf("got %v from %+v", err, step)
	}
}
