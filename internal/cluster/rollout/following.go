package rollout

import (
	"context"
	"reflect"
	"sync"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Following is what the steward's other steps take from the rollout. It is zero while that is unknown.
type Following struct {
	// Addons is the spec of the add-ons, and AddonsVersion the Kubernetes version of kubeadm's.
	Addons        *spec.Cluster
	AddonsVersion string
	// Changing names the add-ons that may be restarted. If there are any, LastGood is the revision that they would go back to.
	Changing []string
	LastGood string
	// Issuing is the target's spec if that has an issuer. The keys must be published there before any token names it.
	Issuing *spec.Cluster
	// Planes is the spec of the control planes' baseline, or nil if that can't be had.
	Planes   *spec.Cluster
	Baseline rendezvous.Baseline
}

// Following returns what follows from the state, with the specs that specOf gives for revisions.
func (s State) Following(specOf func(name string) *spec.Cluster) Following {
	baseline := s.ControlPlanes
	baseline.Etcd, baseline.Issuers = "", "" // no step reads these, so a change to them must not rebuild the steps
	issuing := specOf(s.Target)
	if issuing != nil && issuing.Issuer() == "" {
		issuing = nil
	}
	f := Following{
		Addons: specOf(s.Addons), AddonsVersion: s.Gate.Kubernetes, Changing: s.Gate.Changing,
		Issuing: issuing, Planes: specOf(baseline.Revision), Baseline: baseline,
	}
	if len(f.Changing) > 0 {
		f.LastGood = s.Gate.Good.Revision
	}
	return f
}

// Memory is what a steward keeps while its steps are made anew.
type Memory struct {
	Library Library
	// Changed is called when Following has changed.
	Changed func()

	mu        sync.Mutex
	following Following
}

// Following returns what the steward's steps are to follow now.
func (m *Memory) Following() Following {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.following
}

// Forget is for the end of a term, after which another steward moves the rollout on.
func (m *Memory) Forget() { m.set(Following{}) }

func (m *Memory) set(f Following) (changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed, m.following = !reflect.DeepEqual(m.following, f), f
	return changed
}

// follow sets what the steward's other steps follow, from a state.
func (d *Director) follow(ctx context.Context, s State) {
	if d.fetch(ctx, s, s.Addons, s.Target, s.ControlPlanes.Revision) != nil || ctx.Err() != nil {
		return // the round meets the same error, and reports it
	}
	if d.Memory.set(s.Following(func(name string) *spec.Cluster { return d.Memory.Library.Get(name).Spec })) {
		d.Memory.Changed()
	}
}
