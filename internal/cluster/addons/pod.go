package addons

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// pod is the spec in a workload's pod template. It stays untyped so that fields which are newer
// than the agent survive.
type pod fields

// pod returns nil unless o is a workload.
func (o Object) pod() pod {
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec")
	p, _ := found.(fields)
	if p["containers"] == nil {
		return nil
	}
	return p
}

// restartOn makes a workload roll when settings change that its pods read only as they start.
func (o Object) restartOn(settings map[string]string) {
	if len(settings) > 0 {
		section(o.Object, "spec", "template", "metadata", "annotations")["nodeboot.io/settings"] = Digest(settings)
	}
}

func (p pod) containers() []fields {
	return slices.Concat(list(p, "initContainers"), list(p, "containers"))
}

func (p pod) tolerate(wanted []corev1.Toleration) {
	var present []corev1.Toleration
	for _, t := range list(p, "tolerations") {
		present = append(present, corev1.Toleration{
			Key: text(t, "key"), Operator: corev1.TolerationOperator(text(t, "operator")),
			Value: text(t, "value"), Effect: corev1.TaintEffect(text(t, "effect")),
		})
	}
	for _, t := range Lacking(present, wanted) {
		add(p, "tolerations", tolerationFields(t))
	}
}

// useImages moves images to repository, if there is one, and lets a node run those it was baked
// with: under Argo CD's own policy, Always, a pod can't start while the registry is away.
func (p pod) useImages(repository string) {
	for _, container := range p.containers() {
		container["imagePullPolicy"] = string(corev1.PullIfNotPresent)
		container["image"] = relocate(text(container, "image"), repository)
	}
}

// relocate replaces an image's registry and keeps its path, as a pull-through cache does.
func relocate(image, repository string) string {
	// Kubernetes' own registry is kubeadm's default written out, and holds no add-on.
	if repository == "" || repository == "registry.k8s.io" {
		return image
	}
	first, rest, ok := strings.Cut(image, "/")
	switch {
	case !ok:
		image = "library/" + image
	case strings.ContainsAny(first, ".:"):
		image = rest
	}
	return strings.TrimSuffix(repository, "/") + "/" + image
}

func setEnv(container fields, name, value string) {
	variable := named(container, "env", name)
	if variable == nil {
		variable = fields{"name": name}
		add(container, "env", variable)
	}
	delete(variable, "valueFrom")
	variable["value"] = value
}

// quickProbe has a readiness probe notice within a second, where upstream's take up to 15. A pod
// that stops answering is given the same 30 seconds as before.
func quickProbe() fields {
	return fields{"initialDelaySeconds": int64(0), "periodSeconds": int64(1), "failureThreshold": int64(30)}
}
