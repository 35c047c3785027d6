package addon

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// healthInterval is how often an installed add-on's health is looked at. A watch would not do: a
// pod that never becomes ready changes nothing as its time runs out.
const healthInterval = 20 * time.Second

// defaultMaxBackoff spaces out the checks of a broken add-on, each of which reads all its objects.
const defaultMaxBackoff = 10 * time.Second

// Step returns the steward's step, which keeps the add-on installed and shows when it doesn't work.
func (a Addon) Step() engine.Step {
	if a.Disabled != "" {
		return engine.Step{Name: a.Name, Check: func(context.Context, host.View) (engine.Finding, error) {
			return engine.Finding{Note: a.Disabled}, nil
		}}
	}
	in := &installer{Addon: a}
	return engine.Step{
		Name: a.Name, Needs: a.Needs, Input: a.Input, Check: in.check, Watch: in.watch,
		Advisory: a.Advisory, MaxBackoff: cmp.Or(a.MaxBackoff, defaultMaxBackoff),
	}
}

// installer is what an add-on's step remembers from one check to the next.
type installer struct {
	Addon
	// rendering is kept while there is work left, since a large manifest takes a second to parse.
	rendering *rendering
	// atGate says that the last check found nothing left to do but wait for the gate.
	atGate bool
	// installed is set once a check has found the objects as they should be.
	installed atomic.Bool
}

type rendering struct {
	version string
	items   []item
}

func (in *installer) check(ctx context.Context, _ host.View) (engine.Finding, error) {
	if warning, err := in.operator(ctx); warning != "" || err != nil {
		return engine.Finding{Warning: warning}, err
	}
	finding, err := in.checkObjects(ctx)
	if err != nil || len(finding.Changes) > 0 {
		return finding, err
	}
	in.installed.Store(true)
	version := finding.Note

	finding, err = in.checkSecrets(ctx)
	if err == nil && len(finding.Changes) == 0 && in.FollowUp != nil {
		finding, err = in.FollowUp(ctx)
	}
	if err == nil && len(finding.Changes) == 0 {
		err = in.Health(ctx)
		finding.InPlace = err != nil
	}
	finding.Note = cmp.Or(finding.Note, version)
	return finding, err
}

// checkObjects compares the cluster with the add-on's objects. The finding's note is the version.
func (in *installer) checkObjects(ctx context.Context) (engine.Finding, error) {
	if in.Render == nil {
		return engine.Finding{}, nil
	}
	gateOpen := false
	if in.atGate { // the gate's watch is busy, so don't read every object each time
		if err := in.Gate.Wait(ctx); err != nil {
			return engine.Finding{Note: in.rendering.version}, err
		}
		in.atGate, gateOpen = false, true
	}
	r, err := loadRecord(ctx, in.Env.Kube, in.Name)
	if err != nil {
		return engine.Finding{}, err
	}
	finding := engine.Finding{Note: r.Version}
	if r.Input == in.Input {
		intact, err := in.intact(ctx, r)
		if intact {
			in.dropRendering()
		}
		if intact || err != nil {
			return finding, err
		}
	}
	if err := in.render(ctx, r.provenVersion(in.Env.LastGood)); err != nil {
		return finding, err
	}
	p, err := in.compare(ctx, r, *in.rendering)
	if err != nil {
		return finding, err
	}
	finding = engine.Finding{Note: p.version, Changes: p.changes()}
	if len(finding.Changes) == 0 {
		in.dropRendering()
		return finding, nil
	}
	if !gateOpen && p.allGated() {
		if err := in.Gate.Wait(ctx); err != nil {
			in.atGate = true
			return engine.Finding{Note: p.version}, err
		}
		gateOpen = true
	}
	p.gateOpen = gateOpen
	finding.Apply = engine.OnCluster(p.apply)
	return finding, nil
}

// render fills in.rendering, unless an earlier check has.
func (in *installer) render(ctx context.Context, installed string) error {
	if in.rendering != nil {
		return nil
	}
	if installed == "" && in.Preflight != nil {
		if err := in.Preflight(ctx); err != nil {
			return err
		}
	}
	objects, version, err := in.Objects(ctx, installed)
	if err != nil {
		return err
	}
	packed := &rendering{version: version, items: make([]item, len(objects))}
	for i, o := range objects {
		if packed.items[i], err = pack(o); err != nil {
			return err
		}
	}
	in.rendering = packed
	return nil
}

// dropRendering gives back the tens of megabytes that an upstream manifest takes to parse and apply.
// An idle daemon would otherwise hold them for minutes, on a node that is just then starting its pods.
func (in *installer) dropRendering() {
	large := in.rendering != nil && in.Source != nil
	in.rendering = nil
	if large {
		debug.FreeOSMemory()
	}
}

// watch runs beside check.
func (in *installer) watch(ctx context.Context, changed func()) {
	var watches []kube.WatchFunc
	if in.Gate != nil {
		watches = append(watches, in.watchGate)
	}
	if len(in.Workloads) > 0 {
		watches = append(watches, in.watchHealth)
	}
	if in.Watch != nil {
		watches = append(watches, in.Watch)
	}
	kube.WatchAll(watches...)(ctx, changed)
}

// watchGate ends with the installation, because nodes and pods never stop changing.
func (in *installer) watchGate(ctx context.Context, changed func()) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	in.Gate.Watch(ctx, func() {
		if in.installed.Load() {
			stop()
		} else {
			changed()
		}
	})
}

// watchHealth reports when an add-on stops working. The step's own retries see it work again.
func (in *installer) watchHealth(ctx context.Context, changed func()) {
	broken := false
	_ = wait.PollUntilContextCancel(ctx, healthInterval, false, func(ctx context.Context) (bool, error) { // fails only as ctx ends
		was := broken
		if broken = in.installed.Load() && in.Health(ctx) != nil; broken && !was {
			changed()
		}
		return false, nil
	})
}
