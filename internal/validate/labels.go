package validate

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/spec"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// checkLabels refuses labels that would tell the cluster something false about a node.
func (p profile) checkLabels() {
	if _, ok := p.Labels[corev1.LabelHostname]; ok {
		p.refuse(p.at("labels", corev1.LabelHostname), "the scheduler tells nodes apart by this label, which each kubelet sets to its node's name; use nodeName")
	}
	if _, ok := p.Labels[controlPlaneLabel]; ok && p.Role == spec.Worker {
		p.refuse(p.at("labels", controlPlaneLabel), "workers would get this label, and be taken for control planes; leave it out, as role: control-plane sets it")
	}
}
