package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// Pod is the spec in a workload's pod template.
type Pod Fields

// Pod returns nil unless o is a workload.
func (o Object) Pod() Pod {
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec")
	p, _ := found.(Fields)
	if p["containers"] == nil {
		return nil
	}
	return p
}

// RestartOn makes a workload roll when settings change that its pods read only as they start.
func (o Object) RestartOn(settings map[string]string) {
	if len(settings) > 0 {
		Section(o.Object, "spec", "template", "metadata", "annotations")["nodeboot.io/settings"] = Digest(settings)
	}
}

// Containers returns the init containers, and then the others.
func (p Pod) Containers() []Fields {
	return slices.Concat(List(p, "initContainers"), List(p, "containers"))
}

// Tolerate adds those of the wanted tolerations that the pod lacks.
func (p Pod) Tolerate(wanted []corev1.Toleration) {
	var present []corev1.Toleration
	for _, t := range List(p, "tolerations") {
		present = append(present, corev1.Toleration{
			Key: Text(t, "key"), Operator: corev1.TolerationOperator(Text(t, "operator")),
			Value: Text(t, "value"), Effect: corev1.TaintEffect(Text(t, "effect")),
		})
	}
	for _, t := range Lacking(present, wanted) {
		appendItem(p, "tolerations", TolerationFields(t))
	}
}

// UseImages moves the pod's images to where the spec has them. It also lets a node run the
// images that it was baked with: under the policy Always, no pod starts while the registry is down.
func (p Pod) UseImages(k spec.Kubernetes) {
	for _, container := range p.Containers() {
		container["imagePullPolicy"] = string(corev1.PullIfNotPresent)
		container["image"] = k.Relocate(Text(container, "image"))
	}
}

// SetEnv gives a container's environment variable a fixed value.
func SetEnv(container Fields, name, value string) {
	variable := Named(container, "env", name)
	if variable == nil {
		variable = Fields{"name": name}
		appendItem(container, "env", variable)
	}
	delete(variable, "valueFrom")
	variable["value"] = value
}

// QuickProbe returns timings with which a readiness probe sees a new pod within a second, where
// upstream's take up to 15. A pod that stops answering still gets 30 seconds.
func QuickProbe() Fields {
	return Fields{"initialDelaySeconds": int64(0), "periodSeconds": int64(1), "failureThreshold": int64(30)}
}
