package nodes

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// recordAnnotation lists the labels and taints that the spec put on the Node. The steward removes no
	// others.
	recordAnnotation = "nodeboot/managed"
	// sealLabel holds the hash of that annotation. A kubelet can edit its Node's annotations, and could
	// otherwise make the steward remove somebody else's taint. It can't edit a label with this prefix.
	sealLabel = "node-restriction.kubernetes.io/nodeboot"

	recordFormat = 1
)

type record struct {
	Format int      `json:"format"`
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"` // KEY:EFFECT
}

// conform edits a Node to suit its profile, and returns the edits in words.
func conform(node *corev1.Node, profile *spec.Profile) (edits []string) {
	had, want := readRecord(node), record{Format: recordFormat, Labels: slices.Sorted(maps.Keys(profile.Labels))}

	for _, key := range had.Labels {
		if _, present := node.Labels[key]; present && !slices.Contains(want.Labels, key) {
			delete(node.Labels, key)
			edits = append(edits, "remove label "+key)
		}
	}
	for _, key := range want.Labels {
		if value, present := node.Labels[key]; !present || value != profile.Labels[key] {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, profile.Labels[key])
			edits = append(edits, "label "+key+"="+profile.Labels[key])
		}
	}

	for _, t := range profile.Taints {
		taint := corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
		want.Taints = append(want.Taints, identity(taint))
		switch i := slices.IndexFunc(node.Spec.Taints, func(have corev1.Taint) bool { return have.MatchTaint(&taint) }); {
		case i < 0:
			node.Spec.Taints = append(node.Spec.Taints, taint)
		case node.Spec.Taints[i].Value != taint.Value:
			node.Spec.Taints[i] = taint
		default:
			continue
		}
		edits = append(edits, "taint "+t.String())
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		dropped := slices.Contains(had.Taints, identity(taint)) && !slices.Contains(want.Taints, identity(taint))
		if dropped {
			edits = append(edits, "remove taint "+identity(taint))
		}
		return dropped
	})

	if !slices.Equal(had.Labels, want.Labels) || !slices.Equal(had.Taints, want.Taints) {
		writeRecord(node, want)
		if len(edits) == 0 {
			edits = []string{"record which labels and taints are the spec's"}
		}
	}
	return edits
}

func identity(t corev1.Taint) string { return t.Key + ":" + string(t.Effect) }

// readRecord returns the Node's record. It returns an empty one if the annotation is missing, is
// unreadable, or doesn't match sealLabel.
func readRecord(node *corev1.Node) record {
	text := node.Annotations[recordAnnotation]
	var r record
	if node.Labels[sealLabel] != seal(text) || json.Unmarshal([]byte(text), &r) != nil || r.Format != recordFormat {
		return record{}
	}
	return r
}

func writeRecord(node *corev1.Node, r record) {
	if len(r.Labels)+len(r.Taints) == 0 {
		delete(node.Annotations, recordAnnotation)
		delete(node.Labels, sealLabel)
		return
	}
	text, _ := json.Marshal(r) // strings and a number always encode
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, recordAnnotation, string(text))
	metav1.SetMetaDataLabel(&node.ObjectMeta, sealLabel, seal(string(text)))
}

func seal(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
