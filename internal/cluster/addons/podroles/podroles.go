// Package podroles is the pair of add-ons that honour EKS's annotation eks.amazonaws.com/role-arn. One gives
// a pod its service account's role. The other refuses a pod that may have been left without it.
//
// Both are admission policies, which the API server runs by itself. A webhook would need a certificate and
// a running pod, and while it was down would either stop all pods or let them through without their roles.
package podroles

import (
	"context"
	_ "embed"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The add-ons' names.
const (
	Injector = "pod-roles"
	Guard    = "role-guard"
)

// Keys is the steward's step that publishes the cluster's keys.
const Keys = "issuer-keys"

// Before returns the steps that must be done before anything is made whose pods may have roles: these
// add-ons, and others. There are none while roles are off.
func Before(c *spec.Cluster, others ...string) []string {
	if c.Issuer() == "" {
		return nil
	}
	return append(others, Injector, Guard)
}

var (
	//go:embed inject.yaml
	inject string
	//go:embed guard.yaml
	guard string
	//go:embed explicit.yaml
	explicit string
)

// New returns the add-ons, each after the one that it needs. While roles are off they have no objects, and so
// remove any that they made.
func New(env addon.Env) []addon.Addon {
	version := kubeadm.MutatingPolicyVersion(env.Kubernetes)
	switch {
	case env.Spec.Issuer() == "":
		return withoutInjection(env, "", engine.Finding{Note: "not enabled"})
	case env.Kubernetes == "":
		unknown := func(context.Context) (engine.Finding, error) {
			return engine.Finding{}, fault.Wait("the cluster's version is not known yet").Hint("see the step rollout")
		}
		return []addon.Addon{{Env: env, Name: Injector, FollowUp: unknown}, {Env: env, Name: Guard, Needs: []string{Injector}}}
	case version == "":
		return withoutInjection(env, explicit, engine.Finding{Warning: TooOld(env.Kubernetes)})
	}
	injector := policies(env, Injector, strings.NewReplacer("API_VERSION", version, "CLUSTER_REGION", env.Region).Replace(inject))
	guarding := policies(env, Guard, guard)
	guarding.Needs = []string{Injector}
	// The guard would refuse every pod until the API server has loaded the injector.
	guarding.Gate = &addon.Gate{Wait: probe{env.Kube, version}.injects, Watch: func(context.Context, func()) {}}
	guarding.FollowUp = probe{env.Kube, version}.admits
	return []addon.Addon{injector, guarding}
}

// TooOld says what a version of Kubernetes that can't add a role to a pod does instead.
func TooOld(kubernetes string) string {
	return "Kubernetes " + kubernetes + " can't give a pod its role by the annotation eks.amazonaws.com/role-arn; that takes 1.34. " +
		"Until then, such a pod is refused unless it has the explicit form of docs/pod-roles.md"
}

// withoutInjection returns the add-ons where there is no injector. The guard's step comes first: the policy
// in guard.yaml would refuse every pod if it outlasted the injector.
func withoutInjection(env addon.Env, guard string, shown engine.Finding) []addon.Addon {
	injector := policies(env, Injector, "")
	injector.Needs = []string{Guard}
	injector.FollowUp = func(context.Context) (engine.Finding, error) { return shown, nil }
	guarding := policies(env, Guard, guard)
	guarding.FollowUp = func(context.Context) (engine.Finding, error) { return engine.Finding{Note: shown.Note}, nil }
	return []addon.Addon{guarding, injector}
}

func policies(env addon.Env, name, text string) addon.Addon {
	return addon.Addon{
		Env: env, Name: name, Policy: addon.Enforce, Input: manifest.Digest(text), MaxBackoff: time.Second,
		Render: func(ctx context.Context, _ *manifest.Upstream) ([]manifest.Object, error) {
			return manifest.Parse(ctx, []byte(text))
		},
	}
}
