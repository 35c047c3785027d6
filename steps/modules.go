package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// modules loads kernel modules, now and at every boot. A package may be what brings one.
func modules(e *Env) engine.Step {
	return engine.Step{
		Name:  "modules",
		Needs: []string{"packages"},
		Input: engine.Hash(e.Profile.Modules...),
		Check: kernel.Modules(e.Profile.Modules).Check,
	}
}
