// Package handover puts the add-ons into a cluster, and watches Argo CD take over from there.
//
// The agent doesn't fight those who come after it. It applies an object again only if the object
// is missing, or if a change to the spec changes that very object. Calico alone is also repaired.
// What was applied is recorded in the cluster, so any control plane can finish what another
// began, and a check that finds nothing wrong renders nothing.
package handover

import (
	"context"
	"runtime/debug"
	"sync/atomic"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// Secrets returns the values of SSM parameters by name, or an error that names the missing ones.
type Secrets func(ctx context.Context, names ...string) (map[string]string, error)

// Addon is a set of objects that are installed and recorded together.
// Check and Apply must not be called at the same time.
type Addon struct {
	client  *kube.Client
	name    string
	input   string
	secrets Secrets
	// render is given the version that the cluster has, or "", and returns the one it rendered.
	render func(ctx context.Context, installed string) (objects []addons.Object, version string, err error)

	// owned objects are repaired when someone changes them.
	owned bool
	// seeds are applied one by one, in order, and never deleted.
	seeds bool
	// anchor, if someone else manages it, shows that they have taken over the whole add-on.
	anchor *ref
	// gate says why it is too early to create the objects that are late.
	gate func(context.Context) error
	late func(item) bool
	// opens tells when the gate may have opened.
	opens kube.WatchFunc
	// installed is set once a check has found nothing to do.
	installed atomic.Bool

	// These last from one call to the next only while there is work to do.
	rendering *rendering
	plan      *plan
	atGate    bool
}

type rendering struct {
	version string
	items   []item
}

// State is what a check found.
type State struct {
	// Version is the one installed, or to be installed. Seeds have none.
	Version string
	// Objects is how many there are to be.
	Objects int
	Changes []host.Change
}

// Check says what Apply would do, and changes nothing.
func (a *Addon) Check(ctx context.Context) (State, error) {
	state, err := a.check(ctx)
	if err == nil && len(state.Changes) == 0 {
		a.installed.Store(true)
	}
	return state, err
}

// Wake has a step checked when its installation may be able to go on. It ends with the
// installation, as what it watches never rests. It may run beside the other methods.
func (a *Addon) Wake(ctx context.Context, wake func()) {
	if a.opens == nil {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a.opens(ctx, func() {
		if a.installed.Load() {
			stop()
		} else {
			wake()
		}
	})
}

func (a *Addon) check(ctx context.Context) (State, error) {
	if a.atGate { // all else is done, so spare the API server the questions
		if err := a.gate(ctx); err != nil {
			return State{Version: a.rendering.version}, err
		}
		a.atGate = false
	}
	r, err := loadRecord(ctx, a.client, a.name)
	if err != nil {
		return State{}, err
	}
	state := State{Version: r.Version, Objects: len(r.Objects)}
	if r.Input == a.input && a.rendering == nil {
		if intact, err := a.intact(ctx, r); intact || err != nil {
			return state, err
		}
	}
	if err := a.prepare(ctx, r.Version); err != nil {
		return state, err
	}
	if a.plan, err = a.compare(ctx, r); err != nil {
		return state, err
	}
	state = State{Version: a.rendering.version, Objects: len(a.rendering.items), Changes: a.plan.changes(a)}
	if len(state.Changes) == 0 {
		a.rendering, a.plan = nil, nil
	}
	return state, nil
}

// prepare renders, unless that has been done.
func (a *Addon) prepare(ctx context.Context, installed string) error {
	if a.rendering != nil {
		return nil
	}
	objects, version, err := a.render(ctx, installed)
	if err != nil {
		return err
	}
	packed := &rendering{version: version, items: make([]item, len(objects))}
	for i, o := range objects {
		if packed.items[i], err = pack(o); err != nil {
			return err
		}
	}
	a.rendering = packed
	return nil
}

// release gives back the tens of megabytes that a manifest takes to parse and apply. An idle
// daemon would otherwise hold them for minutes, on a node that is just then starting its pods.
func (a *Addon) release() {
	a.rendering, a.plan = nil, nil
	if !a.seeds {
		debug.FreeOSMemory()
	}
}

// Input is a digest of the add-on's part of the spec.
func (a *Addon) Input() string { return a.input }
