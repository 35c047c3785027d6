// Package rootapp is the add-on that makes the root Application, and reports how it syncs.
package rootapp

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/podroles"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	name              = "root-app"
	refreshAnnotation = "argocd.argoproj.io/refresh"
)

// New returns the add-on. Its step is done once Argo CD has tried to read Git. What Git answers is
// for [Status] to report, and is no part of the cluster's health.
func New(env addon.Env) addon.Addon {
	root := env.Spec.ArgoCD.RootApp
	switch {
	case !env.Spec.ArgoCDEnabled():
		return addon.Addon{Env: env, Name: name, Disabled: "Argo CD is not enabled"}
	case root == nil:
		// There is nothing to make, but the step still shows whether Argo CD is ready for Applications.
		return addon.Addon{
			Env: env, Name: name, Needs: []string{"argocd"}, Advisory: true, MaxBackoff: 2 * time.Second,
			FollowUp: func(ctx context.Context) (engine.Finding, error) {
				return engine.Finding{Note: "none in the spec"}, argocd.ReadyGate(env).Wait(ctx)
			},
		}
	}
	return addon.Addon{
		Env:   env,
		Name:  name,
		Needs: append([]string{"argocd", "seeds"}, podroles.Before(env.Spec, podroles.Keys)...),
		Render: func(context.Context, *manifest.Upstream) ([]manifest.Object, error) {
			return []manifest.Object{render(root)}, nil
		},
		Input:      manifest.Digest(root),
		Policy:     addon.Seed,
		Gate:       argocd.ReadyGate(env),
		FollowUp:   func(ctx context.Context) (engine.Finding, error) { return followUp(ctx, env) },
		Watch:      Watch(env),
		MaxBackoff: time.Second,
	}
}

// Watch reports changes to the root Application. The spec must have one.
func Watch(env addon.Env) kube.WatchFunc {
	return func(ctx context.Context, changed func()) {
		kube.Watch(applications(env.Kube, argocd.Namespace), kube.Named(env.Spec.ArgoCD.RootApp.Name))(ctx, changed)
	}
}

func followUp(ctx context.Context, env addon.Env) (engine.Finding, error) {
	root, err := getRoot(ctx, env)
	switch {
	case root == nil:
		return engine.Finding{}, err
	case root.Status.OperationState.Phase == "":
		return checkFirstComparison(ctx, env.Kube, root)
	case root.syncsOldSource():
		return endSync(env.Kube, root), nil
	case env.Spec.ArgoCD.WaveLimit() > 0:
		return checkStarvedChildren(ctx, env.Kube, root)
	}
	return engine.Finding{}, nil
}

// endSync terminates the running sync, as `argocd app terminate-op` does. Each retry keeps the source that
// the sync began with, so one that keeps failing would shut a corrected source out for ever.
func endSync(client *kube.Client, root *application) engine.Finding {
	end := manifest.Fields{
		"metadata": manifest.Fields{"resourceVersion": root.ResourceVersion},
		"status":   manifest.Fields{"operationState": manifest.Fields{"phase": "Terminating"}},
	}
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error { return root.patch(ctx, client, end) }),
		"end the root Application's sync from its earlier source")
}

// checkFirstComparison asks for a refresh if Argo CD's first comparison failed inside the cluster, as
// it does when a Service's rules arrive later than its pod. Argo CD would not try again for minutes.
func checkFirstComparison(ctx context.Context, client *kube.Client, root *application) (engine.Finding, error) {
	failure := root.failure()
	if failure == "" && root.Status.Sync.Status == "" {
		return engine.Finding{}, cmp.Or[error](argocd.Outage(ctx, client), fault.Wait("Argo CD has not looked at %s yet", root.Name))
	}
	if !strings.Contains(failure, "code = Unavailable") && !strings.Contains(failure, argocd.RedisName) && !strings.Contains(failure, ":6379") {
		return engine.Finding{}, nil
	}
	// A refresh changes the Application, which starts this check again. Ask once a second at most.
	if root.Annotations[refreshAnnotation] != "" || time.Since(root.Status.ReconciledAt.Time).Abs() < time.Second {
		return engine.Finding{}, cmp.Or[error](argocd.Outage(ctx, client), fault.Wait("Argo CD is to look at %s again after %s", root.Name, failure))
	}
	return engine.Finding{
		Changes: []host.Change{{Summary: "refresh the root Application after " + failure, Initial: true}},
		Apply: engine.OnCluster(func(ctx context.Context) error {
			return root.patch(ctx, client, manifest.Fields{"metadata": manifest.Fields{"annotations": manifest.Fields{refreshAnnotation: "normal"}}})
		}),
	}, nil
}

// checkStarvedChildren starts one more sync of each child that used up its retries while later waves
// were held back for it. It may have needed something from one of them. Under plain Argo CD that
// would have arrived in time, and auto-sync never returns to a commit that has failed.
func checkStarvedChildren(ctx context.Context, client *kube.Client, root *application) (engine.Finding, error) {
	var (
		finding engine.Finding
		starved []*application
	)
	err := root.walk(ctx, client, func(parent, child *application) bool {
		if child.gaveUpDuring(parent) {
			starved = append(starved, child)
			finding.Changes = append(finding.Changes, host.Change{
				Summary: "sync the Application " + child.Name + " again, now that the later waves have run", Initial: true,
			})
		}
		return true
	})
	if err != nil || len(starved) == 0 {
		return engine.Finding{}, err
	}
	finding.Apply = engine.OnCluster(func(ctx context.Context) error {
		for _, child := range starved {
			// The resource version keeps this from replacing a sync that someone has just asked for.
			again := manifest.Fields{
				"metadata":  manifest.Fields{"resourceVersion": child.ResourceVersion},
				"operation": child.Status.OperationState.Operation,
			}
			if err := child.patch(ctx, client, again); err != nil {
				return err
			}
		}
		return nil
	})
	return finding, nil
}
