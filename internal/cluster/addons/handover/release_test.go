package handover

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/test/compat"
)

// A record holds a digest of its add-on's part of the spec. If a newer agent digests the same spec
// differently, it takes that for an edit and applies the add-on again.
func TestReleasedRecordsOpenAndMatchTheirSpec(t *testing.T) {
	cluster, _, err := spec.Open("demo.yaml", compat.Fixture(t, "specs/demo.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	c := Cluster{Client: kubetest.New(t).Client, Spec: cluster}
	for name, addon := range map[string]*Addon{
		"calico": c.Calico(cluster.Kubernetes.Endpoint), "argocd": c.ArgoCD(), "seeds": c.Seeds(), "root-app": c.RootApp(),
	} {
		t.Run(name, func(t *testing.T) {
			stored := &corev1.ConfigMap{}
			if err := json.Unmarshal(compat.Fixture(t, "kubernetes/nodeboot-addon-"+name+".json"), stored); err != nil {
				t.Fatal(err)
			}
			r, err := loadRecord(t.Context(), kubetest.New(t, stored).Client, name)
			if err != nil {
				t.Fatal(err)
			}
			compat.WantWhole(t, []byte(stored.Data["record.json"]), r)
			if addon.Input() != r.Input {
				t.Errorf("the spec's digest is %s, and the release recorded %s", addon.Input(), r.Input)
			}
		})
	}
}
