package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
)

// podManifests keeps a control plane's static pods, and the names in its certificates, as the spec gives them.
func podManifests(e *Env) engine.Step {
	const name = "pod-manifests"
	if e.inAdoptedCluster() {
		return idleStep(name, "left alone in an adopted cluster")
	}
	// A new pod needs its files, its kubeadm and a runtime that is not about to restart.
	needs := append([]string{e.JoinStep(), apiFilesStep}, e.inTurn("files", "binaries", "containerd")...)
	return engine.Step{Name: name, Needs: needs, MaxBackoff: time.Second, Check: controlplane.New(e.Config, e.View).Check}
}
