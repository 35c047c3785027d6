package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// rootApp makes the root Application, and sees that Argo CD's first look at it reaches Git.
// What Git answers is the business of the gitops step.
func rootApp(n *Node) engine.Step {
	switch {
	case !n.Spec.ArgoCDEnabled():
		return idleStep("root-app", "Argo CD is not enabled")
	case n.Spec.ArgoCD.RootApp == nil:
		// There is nothing to make, but an Argo CD whose pods are stuck should still show.
		cluster := n.handover()
		return engine.Step{
			Name: "root-app", Needs: []string{"argocd"}, Advisory: true,
			Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
				return engine.Finding{Note: "none in the spec"}, cluster.ArgoAnswers(ctx)
			},
		}
	}
	cluster := n.handover()
	step := addonStep("root-app", cluster.RootApp(), "argocd", "seeds")
	step.Patience = time.Second
	check, apply, stuck := step.Check, step.Apply, ""
	step.Check = func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
		stuck = ""
		if finding, err = check(ctx, v); err != nil || len(finding.Changes) > 0 {
			return finding, err
		}
		if stuck, err = cluster.RootStuck(ctx); stuck != "" {
			finding.Changes = []host.Change{{Summary: "refresh the root Application after " + stuck, Initial: true}}
		}
		return finding, err
	}
	step.Apply = func(ctx context.Context, m *host.Machine) error {
		if stuck != "" {
			return cluster.RefreshRoot(ctx)
		}
		return apply(ctx, m)
	}
	return step
}
