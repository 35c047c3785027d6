package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/kubeadmobjects"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const kubeadmConfigStep = "kubeadm-config"

// kubeadmConfig keeps kubeadm's ConfigMaps, which joining control planes and restores read, in line with the
// control planes' baseline. applied says that a control plane has run with that baseline.
func kubeadmConfig(e *Env, baseline *spec.Cluster, version string, applied bool) engine.Step {
	const name = kubeadmConfigStep
	if e.inAdoptedCluster() {
		return idleStep(name, "left alone in an adopted cluster")
	}
	if baseline == nil || version == "" {
		return idleStep(name, "the control planes' settings are not known yet")
	}
	config := e.Config
	config.Spec = baseline
	objects := kubeadmobjects.Config{Kube: e.Kube, Host: e.Joiner().Host, Settings: config.Kubeadm(), Applied: applied}
	objects.Settings.Version = version
	return engine.Step{Name: name, Advisory: true, MaxBackoff: 10 * time.Second, Check: objects.Check}
}
