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
	// recordAnnotation lists what the spec put on the Node, which is all that may be taken off.
	recordAnnotation = "nodeboot/managed"
	// A kubelet can edit its Node's annotations, and so could have the steward strip somebody
	// else's taint. It can't edit a label under this prefix, which holds the record's hash.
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

// readRecord returns an empty record, which claims nothing, unless the Node has one that is sound.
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
