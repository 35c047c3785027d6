package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/cluster/kubeadmobjects"
	"github.com/nodeboot/nodeboot/internal/engine"
)

const kubeadmAddonsStep = "kubeadm-addons"

// kubeadmAddons makes kube-proxy and CoreDNS follow the spec and the add-ons' version of Kubernetes.
func kubeadmAddons(e *Env) engine.Step {
	const name = kubeadmAddonsStep
	if e.inAdoptedCluster() {
		return idleStep(name, "left alone in an adopted cluster")
	}
	if e.AddonsVersion == "" {
		return idleStep(name, "the cluster's version is not known yet")
	}
	addons := e.kubeadmAddons()
	addons.Settings.Version = e.AddonsVersion
	return engine.Step{Name: name, Advisory: true, MaxBackoff: 5 * time.Second, Input: engine.HashOf(addons.Settings), Check: addons.Check}
}

func (e *Env) kubeadmAddons() kubeadmobjects.Addons {
	return kubeadmobjects.Addons{Kube: e.Kube, Host: e.Joiner().Host, Settings: e.Kubeadm(), CoreDNSPatch: coredns.KubeadmPatch(e.Spec)}
}
