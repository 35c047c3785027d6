package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
)

// sysctls sets kernel settings, now and at every boot. Some exist only once a module is loaded.
func sysctls(e *Env) engine.Step {
	return engine.Step{
		Name:  "sysctls",
		Needs: []string{"modules"},
		Input: engine.HashOf(e.Sysctls()),
		Check: e.Sysctls().CheckAll,
	}
}
