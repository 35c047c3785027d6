// Package addon says what an add-on is, and holds the one installer that all add-ons share.
//
// The installer doesn't undo other people's changes. It applies an object again only if the object
// is missing, or if a change to the spec changes that very object; see [Policy] for the exception.
// What it applied is recorded in the cluster. So any control plane can finish what another began,
// and a check that finds nothing wrong renders nothing.
package addon

import (
	"context"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Env is what add-ons are made from.
type Env struct {
	Spec *spec.Cluster
	// LastGood names the revision that the add-ons would go back to, while a rollout changes them.
	LastGood string
	// Endpoint is the host:port at which pods reach the API server. If empty, they use its Service.
	Endpoint string
	// Kubernetes is the version that every API server has reached, or "" while that is unknown.
	Kubernetes string
	Region     string
	Fetcher    Fetcher
	// Baked returns the newest version of a manifest that this machine's image holds, or "".
	Baked func(name string) string

	// Kube and Secrets are nil when add-ons are only rendered, so making an Addon must not use them.
	Kube *kube.Client
	// Secrets returns the values of SSM parameters by name, or an error that names the missing ones.
	Secrets func(ctx context.Context, names ...string) (map[string]string, error)
}

// Fetcher fetches verified manifests. artifact.Source is one.
type Fetcher interface {
	Manifest(ctx context.Context, m artifact.Manifest) ([]byte, error)
	URL(ctx context.Context, address, sha256 string) ([]byte, error)
}

// Addon is a set of objects that are installed, recorded and judged together. Only Env and Name
// are required.
type Addon struct {
	Env Env
	// Name names its step, and its record in the cluster.
	Name string
	// Needs names the add-ons that must have been applied first.
	Needs []string
	// Disabled says why the spec gives this add-on nothing to do, or is empty.
	Disabled string

	// Source is where its upstream manifest comes from. It is nil if there is none.
	Source *Source
	// Render returns its objects, given the upstream manifest to edit. It reaches no cluster.
	Render func(ctx context.Context, upstream *manifest.Upstream) ([]manifest.Object, error)
	// Input is a manifest.Digest of all that Render reads from the spec. When it changes, the add-on
	// is applied again. So a new field of the spec must not change it while that field is unset.
	Input string
	// Secrets are those of its objects whose values are to follow later changes in SSM.
	Secrets []manifest.Object

	// Workloads must work for the add-on to be healthy.
	Workloads []kube.Workload
	// Cause, if set, is asked when a workload fails. It returns the failure of something that the
	// add-on depends on, if that is more likely to be the cause.
	Cause func(context.Context) error

	Policy Policy
	Gate   *Gate
	// Operator, if set, looks for another program that runs this add-on, and returns a warning that
	// names it. The agent then leaves the add-on alone.
	Operator func(context.Context) (warning string, err error)
	// Anchor, if set, is the object by which the installer tells that Argo CD or Helm has taken the
	// add-on over. Objects that are then deleted stay deleted.
	Anchor *Ref
	// Preflight, if set, may refuse a first installation.
	Preflight func(context.Context) error
	// FollowUp, if set, looks for more to do once the objects are as they should be. Watch reports
	// changes to what it reads.
	FollowUp func(context.Context) (engine.Finding, error)
	Watch    kube.WatchFunc

	// These are as in engine.Step. Lower MaxBackoff for an add-on that waits for something with no watch.
	Advisory   bool
	MaxBackoff time.Duration
}

// Policy says how the installer treats an add-on's objects.
type Policy int

const (
	// Install applies objects in parallel, workloads last, and deletes those that leave the spec.
	Install Policy = iota
	// Enforce is Install, and also undoes other people's changes.
	Enforce
	// Seed applies objects one by one, in order, and never deletes one. A seed with the name of
	// another add-on's object adds its fields to that object.
	Seed
)

// Gate delays the creation of some objects until the cluster is ready for them.
type Gate struct {
	// Wait says what is still awaited, or returns nil.
	Wait func(context.Context) error
	// Watch reports changes to what Wait reads. It runs only until the add-on is installed.
	Watch kube.WatchFunc
	// WorkloadsOnly lets all other objects through.
	WorkloadsOnly bool
}

// Health returns nil if the add-on works now, or if the agent was told to leave it alone. For a
// healthy add-on it costs one read for each workload.
func (a Addon) Health(ctx context.Context) error {
	if a.Disabled != "" || len(a.Workloads) == 0 {
		return nil
	}
	failure := a.Env.Kube.WorkloadHealth(ctx, a.Workloads...)
	if failure == nil {
		return nil
	}
	if warning, err := a.operator(ctx); warning != "" || err != nil {
		return err
	}
	takenOver, err := a.takenOver(ctx)
	if err != nil {
		return err
	}
	if takenOver { // its new owner may have renamed or removed workloads
		remaining := slices.Clone(a.Workloads)
		for i := range remaining {
			remaining[i].Optional = true
		}
		failure = a.Env.Kube.WorkloadHealth(ctx, remaining...)
	}
	if failure != nil && a.Cause != nil {
		if cause := a.Cause(ctx); cause != nil {
			return cause
		}
	}
	return failure
}

// Gating returns the workloads that must have settled before a change to the add-on has succeeded. There
// are none if something else runs the add-on.
func (a Addon) Gating(ctx context.Context) ([]kube.Workload, error) {
	if a.Disabled != "" {
		return nil, nil
	}
	if warning, err := a.operator(ctx); warning != "" || err != nil {
		return nil, err
	}
	if takenOver, err := a.takenOver(ctx); takenOver || err != nil {
		return nil, err
	}
	return a.Workloads, nil
}

func (a Addon) operator(ctx context.Context) (warning string, err error) {
	if a.Operator == nil {
		return "", nil
	}
	return a.Operator(ctx)
}

func (a Addon) takenOver(ctx context.Context) (bool, error) {
	if a.Anchor == nil {
		return false, nil
	}
	live, err := a.Anchor.Get(ctx, a.Env.Kube)
	return live != nil && Claimed(live), err
}
