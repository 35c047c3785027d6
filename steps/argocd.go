package steps

import "github.com/nodeboot/nodeboot/internal/engine"

// argoCD installs Argo CD. It needs Calico applied, not running: its own CRDs, which keep the API
// server busy for a second or two, then go in while Calico's pods start.
func argoCD(e *Env) engine.Step {
	if !e.Spec.ArgoCDEnabled() {
		return idleStep("argocd", "not enabled")
	}
	return addonStep("argocd", e.handover().ArgoCD(), "calico")
}
