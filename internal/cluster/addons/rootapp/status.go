package rootapp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// Status gives the root Application's revision, sync and health. Unless it and the Applications
// below it are Synced and Healthy, there is also a fault.Wait with the nearest cause. The spec must
// have a root Application.
func Status(ctx context.Context, env addon.Env) (note string, err error) {
	root, err := getRoot(ctx, env)
	if err != nil {
		return "", err
	}
	if root == nil {
		return "", whyNoRoot(ctx, env)
	}
	note = root.Name + ": " + root.state()
	if revision := cmp.Or(root.Status.Sync.Revision, strings.Join(root.Status.Sync.Revisions, ", ")); revision != "" {
		note += " at " + kube.Brief(revision)
	}
	if !root.converged() {
		if outage := argocd.Outage(ctx, env.Kube); outage != nil {
			return note, fmt.Errorf("%s; %w", root.describe(), outage)
		}
	}
	if root.failure() != "" {
		return note, fault.Wait("%s", root.describe()).Hint("check argocd.rootApp, the repository, and its credentials in SSM")
	}
	// The root's own health says nothing of a child for which later waves have stopped waiting.
	return note, checkChildren(ctx, env, root)
}

// checkChildren names the child that holds back later waves, or else the first that is behind.
func checkChildren(ctx context.Context, env addon.Env, root *application) error {
	var holder, behind *application
	err := root.walk(ctx, env.Kube, func(parent, child *application) bool {
		if child.holds(parent) && !child.converged() {
			holder = child
		}
		if behind == nil && child.behind() {
			behind = child
		}
		return holder == nil && (behind == nil || parent.Status.OperationState.Phase == "Running")
	})
	switch {
	case err != nil:
		return err
	case holder != nil:
		return fault.Wait("%s is %s; later sync waves wait for %s; %s", root.Name, root.state(), holder.Name, holder.describe()).
			Hint("they go on without it after argocd.waveTimeout (%s)", env.Spec.ArgoCD.WaveLimit())
	case behind != nil:
		return fault.Wait("%s; %s", root.describe(), behind.describe())
	case !root.converged():
		return fault.Wait("%s", root.describe())
	}
	return nil
}

func whyNoRoot(ctx context.Context, env addon.Env) error {
	root := env.Spec.ArgoCD.RootApp.Name
	if !env.Spec.ArgoCDEnabled() {
		return fault.Wait("there is no Application %s, and the agent leaves Argo CD alone here", root).
			Hint("create it yourself, or set argocd.enabled: true")
	}
	for _, gate := range []*addon.Gate{calico.NetworkGate(env), argocd.ReadyGate(env)} {
		if err := gate.Wait(ctx); err != nil {
			return fmt.Errorf("%s is not made yet: %w", root, err)
		}
	}
	return fault.Wait("%s is not made yet: see the steward's steps seeds and root-app", root)
}
