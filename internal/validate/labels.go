package validate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkLabels refuses labels that would tell the cluster something false about a node.
func (p profile) checkLabels() {
	if _, ok := p.Labels[corev1.LabelHostname]; ok {
		p.refuse(p.at("labels", corev1.LabelHostname), "the scheduler tells nodes apart by this label, which each kubelet sets to its node's name; use nodeName")
	}
	if _, ok := p.Labels[kubeadm.ControlPlaneRole]; ok && p.Role == spec.Worker {
		p.refuse(p.at("labels", kubeadm.ControlPlaneRole), "workers would get this label, and be taken for control planes; leave it out, as role: control-plane sets it")
	}
}

// checkTaints refuses a taint that the steward and another controller would both look after.
func (p profile) checkTaints() {
	for _, at := range p.entries("taints") {
		if taintKey(at) == spec.KarpenterUnregistered().Key {
			p.refuse(at, "Karpenter removes this taint, and the steward would put it back; leave it out, as the nodes that Karpenter launches join with it")
		}
	}
	for _, at := range p.entries("startupTaints") {
		if taintKey(at) == kubeadm.ControlPlaneRole && p.Role == spec.ControlPlane {
			p.refuse(at, "every control plane joins with this taint already; leave it out")
		}
	}
}

// taintKey reads a taint in either of its forms.
func taintKey(v *yamldoc.Value) string {
	pair, _, _ := strings.Cut(v.Text(), ":")
	key, _, _ := strings.Cut(pair, "=")
	return key + v.Get("key").Text()
}
