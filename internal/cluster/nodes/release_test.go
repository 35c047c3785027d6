package nodes

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/test/compat"
)

func TestReleasedLabelRecordOpens(t *testing.T) {
	node := &corev1.Node{}
	if err := json.Unmarshal(compat.Fixture(t, "kubernetes/node.json"), node); err != nil {
		t.Fatal(err)
	}
	compat.WantWhole(t, []byte(node.Annotations["nodeboot/managed"]), readRecord(node))

	profile := &spec.Profile{NodeSettings: spec.NodeSettings{
		Labels: map[string]string{"tier": "apps", "node-role.kubernetes.io/apps": ""},
		Taints: []spec.Taint{{Key: "tier", Value: "apps", Effect: "PreferNoSchedule"}},
	}}
	if edits := conform(node, profile); len(edits) > 0 {
		t.Errorf("under the same profile, the Node got the edits %q", edits)
	}
	if edits := conform(node, &spec.Profile{}); len(edits) != 3 {
		t.Errorf("under an empty profile, got the edits %q, want two labels and a taint removed", edits)
	}
}
