package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// rootApp makes the root Application, and sees that Argo CD's first look at it reaches Git.
// What Git answers is the business of the gitops step.
func rootApp(e *Env) engine.Step {
	switch {
	case !e.Spec.ArgoCDEnabled():
		return idleStep("root-app", "Argo CD is not enabled")
	case e.Spec.ArgoCD.RootApp == nil:
		// There is nothing to make, but an Argo CD whose pods are stuck should still show.
		cluster := e.handover()
		return engine.Step{
			Name: "root-app", Needs: []string{"argocd"}, Advisory: true,
			Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
				return engine.Finding{Note: "none in the spec"}, cluster.ArgoAnswers(ctx)
			},
		}
	}
	cluster := e.handover()
	step := addonStep("root-app", cluster.RootApp(), "argocd", "seeds")
	step.MaxBackoff = time.Second
	check := step.Check
	step.Check = func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
		if finding, err = check(ctx, v); err != nil || len(finding.Changes) > 0 {
			return finding, err
		}
		stuck, err := cluster.RootStuck(ctx)
		if stuck != "" {
			finding.Apply = engine.OnCluster(cluster.RefreshRoot)
			finding.Changes = []host.Change{{Summary: "refresh the root Application after " + stuck, Initial: true}}
		}
		return finding, err
	}
	return step
}
