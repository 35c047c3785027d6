package steps

import "github.com/nodeboot/nodeboot/internal/engine"

// seeds makes what Git can't bring. It needs no other step, because a seed may be the CNI that
// Argo CD waits for; the projects, which come last, wait for Argo CD's CRDs by themselves.
func seeds(e *Env) engine.Step {
	return addonStep("seeds", e.handover().Seeds())
}
