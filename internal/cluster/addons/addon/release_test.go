package addon

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/test/compat"
)

func TestReleasedRecordsOpenWhole(t *testing.T) {
	for _, name := range []string{"calico", "argocd", "seeds", "root-app"} {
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
		})
	}
}
