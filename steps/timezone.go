package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
)

// timezone sets the time zone, if the profile names one.
func timezone(e *Env) engine.Step {
	return engine.Step{
		Name:  "timezone",
		Needs: []string{"packages"},
		Input: engine.Hash(e.Profile.Timezone),
		Check: distro.Timezone(e.Profile.Timezone).Check,
	}
}
