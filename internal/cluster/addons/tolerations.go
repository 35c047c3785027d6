package addons

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// Tolerations returns what a pod needs to run on every control plane. A control plane is the one
// node that each cluster has, and in some clusters all the others are tainted too.
func Tolerations(c *spec.Cluster) []corev1.Toleration { return tolerations(c, nil) }

// tolerations also covers the profiles whose labels a selector picks.
func tolerations(c *spec.Cluster, selector map[string]string) []corev1.Toleration {
	all := []corev1.Toleration{anyValue("node-role.kubernetes.io/control-plane")}
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		profile, err := c.Profile(name)
		selected := len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(profile.Labels))
		if err != nil || profile.Role != spec.ControlPlane && !selected {
			continue
		}
		var own []corev1.Toleration
		for _, t := range profile.Taints {
			// Equal, since other profiles may use the same key to keep their nodes to themselves.
			own = append(own, corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
		}
		// Argo CD may be what delivers the cloud controller that lifts this taint.
		if profile.Kubelet.ExtraArgs["cloud-provider"] == "external" {
			own = append(own, anyValue("node.cloudprovider.kubernetes.io/uninitialized"))
		}
		all = append(all, Lacking(all, own)...)
	}
	return all
}

func anyValue(key string) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}

// Lacking returns those of wanted that present doesn't cover.
func Lacking(present, wanted []corev1.Toleration) []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(wanted), func(w corev1.Toleration) bool {
		return slices.ContainsFunc(present, func(p corev1.Toleration) bool {
			return (p.Key == "" || p.Key == w.Key) && (p.Effect == "" || p.Effect == w.Effect) &&
				(p.Operator == corev1.TolerationOpExists || p.Value == w.Value)
		})
	})
}

func tolerationFields(t corev1.Toleration) fields {
	f := fields{"key": t.Key, "operator": string(t.Operator), "effect": string(t.Effect)}
	if t.Value != "" {
		f["value"] = t.Value
	}
	return f
}

// CoreDNSPatch returns a JSON patch for kubeadm to apply to CoreDNS's Deployment as it makes it.
func CoreDNSPatch(c *spec.Cluster) []byte {
	const podSpec = "/spec/template/spec"
	var patch []fields
	for _, t := range Tolerations(c)[1:] { // kubeadm's CoreDNS has the first
		patch = append(patch, fields{"op": "add", "path": podSpec + "/tolerations/-", "value": tolerationFields(t)})
	}
	probe := quickProbe()
	for _, key := range slices.Sorted(maps.Keys(probe)) {
		patch = append(patch, fields{"op": "add", "path": podSpec + "/containers/0/readinessProbe/" + key, "value": probe[key]})
	}
	data, _ := json.MarshalIndent(patch, "", "  ") // strings and numbers always encode
	return append(data, '\n')
}
