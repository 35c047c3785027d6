package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// swap turns swap off for good, unless the profile's kubelet is set to run with it.
func swap(e *Env) engine.Step {
	if e.Profile.Kubelet.Config["failSwapOn"] == false {
		return idleStep("swap", "left alone: failSwapOn is false")
	}
	return engine.Step{Name: "swap", Check: kernel.CheckSwap}
}
