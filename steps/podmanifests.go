package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
)

// podManifests keeps a control plane's static pods, and the names in its certificates, as the spec gives them.
func podManifests(e *Env) engine.Step {
	const name = "pod-manifests"
	if e.Spec.Adopt || e.Adopted {
		return idleStep(name, "left alone in an adopted cluster")
	}
	step := engine.Step{Name: name, Needs: []string{e.JoinStep(), apiFilesStep}, MaxBackoff: time.Second, Check: controlplane.New(e.Config, e.View).Check}
	if len(e.Permits) > 0 {
		// A new pod needs its files, its kubeadm and a runtime that is not about to restart.
		step.Needs = append(step.Needs, "files", "binaries", "containerd")
	}
	return step
}
