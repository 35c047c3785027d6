package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// The time between rounds, and how old a read of SSM and a survey may be: while a rollout is going,
	// and at other times.
	goingRound, idleRound   = 500 * time.Millisecond, 5 * time.Second
	goingRead, idleRead     = 2 * time.Second, 5 * time.Second
	goingSurvey, idleSurvey = 2 * time.Second, time.Minute

	// reloadAfter is how often both copies of the state are compared with the one in memory.
	reloadAfter    = time.Minute
	refreshAccount = 5 * time.Minute
	// roundLimit doesn't cover a backup, which has backupLimit. One that fails is tried again after backupPause.
	roundLimit  = time.Minute
	backupLimit = time.Hour
	backupPause = 20 * time.Second
)

// Director runs the rollout while this node is the steward.
type Director struct {
	Kube    *kube.Client
	Store   *rendezvous.Store
	Records *rendezvous.Records
	Open    revision.Opener
	Memory  *Memory

	ClusterID string
	// Steward is the name of this node, and Own the revision in force on it.
	Steward string
	Own     revision.Opened
	// Infrastructure is that parameter as this node last read it. It stands in if SSM has lost it.
	Infrastructure string

	Surveyor Surveyor
	// Keys, Addons and AddonsPending are as in Facts. Addons is asked about what the steps now follow.
	Keys          func(context.Context, *spec.Cluster) error
	Addons        func(ctx context.Context, f Following, names []string) (mark string, err error)
	AddonsPending func() []string
	BackUp        func(ctx context.Context, target *spec.Cluster) error

	// state is the one to decide by. stored and account are the copies in the cluster and in SSM.
	state, stored State
	storedVersion string
	account       rendezvous.Rollout
	loaded        time.Time
	// slotsChecked says that storeRevisions has looked for lost revisions since the last load.
	slotsChecked bool

	nodes          kube.Derived[*corev1.Node, Node]
	published      rendezvous.Spec
	facts          Facts
	survey         Survey
	read, surveyed time.Time
	addons         addonsAnswer
	backedUp       time.Time
	// rested is what the last decision was made from, if it found nothing to do. While that stays the same,
	// no decision is made until the next survey.
	rested basis

	mu     sync.Mutex
	shown  rendezvous.Rollout
	failed error
}

// Run directs the rollout until ctx ends. It calls changed when Check has something new to show.
func (d *Director) Run(ctx context.Context, changed func()) {
	d.Memory.Library.Add(d.Own)
	reported := make(kube.Signal, 1)
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() { d.Kube.CachedNodes().Watch(ctx, reported.Send) })
	for {
		err := fault.Recovered(func() error { return d.Round(ctx) })()
		if ctx.Err() != nil {
			return
		}
		d.mu.Lock()
		differs := d.shown.Serial != d.state.Serial || fmt.Sprint(err) != fmt.Sprint(d.failed)
		d.shown, d.failed = d.state.Rollout, err
		d.mu.Unlock()
		if differs {
			changed()
		}
		// While a turn is out, its end starts the next round.
		pause, woken := d.pace(goingRound, idleRound), reported
		if err != nil {
			pause = goingRead
		}
		if err != nil || len(d.state.Orders) == 0 {
			woken = nil
		}
		select {
		case <-time.After(pause):
		case <-woken:
		case <-ctx.Done():
			return
		}
	}
}

func (d *Director) pace(going, idle time.Duration) time.Duration {
	if d.state.Phase == rendezvous.Going || len(d.state.Orders) > 0 || d.state.ControlPlanes.Kubernetes == "" {
		return going
	}
	return idle
}

// Check shows the rollout in the steward's status and metrics.
func (d *Director) Check(context.Context, host.View) (engine.Finding, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.shown
	if r.Target == "" {
		return engine.Finding{}, d.failed
	}
	finding := engine.Finding{Note: fmt.Sprintf("%s: revision %s, %d of %d nodes", r.Phase, r.Target, r.Updated, r.Nodes)}
	finding.Gauges = map[string]float64{"rollout_nodes": float64(r.Nodes), "rollout_nodes_updated": float64(r.Updated)}
	for _, phase := range []rendezvous.Phase{rendezvous.Going, rendezvous.Paused, rendezvous.Halted} {
		if finding.Gauges["rollout_"+string(phase)] = 0; phase == r.Phase {
			finding.Gauges["rollout_"+string(phase)] = 1
		}
	}
	if !r.Moved.IsZero() {
		finding.Gauges["rollout_moved_timestamp_seconds"] = float64(r.Moved.Unix())
	}
	if r.Phase == rendezvous.Halted || r.Phase == rendezvous.Paused {
		finding.Warning = strings.TrimSuffix(fmt.Sprintf("the rollout is %s: %s; %s", r.Phase, r.Why, r.Hint), "; ")
	}
	return finding, d.failed
}

// Round makes one decision, stores it, and hands out its orders.
func (d *Director) Round(parent context.Context) error {
	ctx, cancel := context.WithTimeout(parent, roundLimit)
	defer cancel()
	if time.Since(d.loaded) > reloadAfter {
		if err := d.load(ctx); err != nil {
			return err
		}
		d.follow(ctx, d.state)
	}
	next, backUp, err := d.decide(ctx, d.pace(goingRead, idleRead), d.pace(goingSurvey, idleSurvey))
	// A decision that gives an order, begins a rollout or moves the baseline is made again, on fresh facts.
	if err == nil && (next.LastOrder != d.state.LastOrder || next.Number != d.state.Number || next.ControlPlanes != d.state.ControlPlanes) {
		next, backUp, err = d.decide(ctx, goingRound, goingRound)
	}
	if err != nil {
		return err
	}
	if err := d.store(ctx, next); err != nil {
		return err
	}
	err = d.deliver(ctx)
	d.Memory.Library.keep(func(name string) bool { _, listed := d.state.Find(name); return listed })
	d.follow(ctx, d.state)
	if backUp && (d.facts.Backup.Rollout != d.state.Number || time.Since(d.backedUp) > backupPause) {
		ctx, cancel := context.WithTimeout(parent, backupLimit)
		defer cancel()
		d.facts.Backup, d.backedUp = Backup{d.state.Number, d.BackUp(ctx, d.Memory.Library.Get(d.state.Target).Spec)}, time.Now()
	}
	return err
}

// decide gathers the facts and calls Next. It reads SSM and surveys again if its last answers are older than the limits.
func (d *Director) decide(ctx context.Context, readAge, surveyAge time.Duration) (next State, backUp bool, err error) {
	if time.Since(d.read) >= readAge {
		if err := d.readSSM(ctx); err != nil {
			return State{}, false, err
		}
	}
	from := d.basis(ctx)
	if time.Since(d.surveyed) < surveyAge && d.rested.same(from) {
		return d.state, false, nil
	}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return State{}, false, err
	}
	if time.Since(d.surveyed) >= surveyAge {
		d.survey, d.surveyed = d.Surveyor.Survey(ctx, nodes), time.Now()
		if err := d.freeTurn(ctx); err != nil {
			return State{}, false, err
		}
		if nodes, err = d.listNodes(ctx); err != nil { // a survey takes long if a member is away
			return State{}, false, err
		}
	}
	s := d.state
	needed := []string{s.Target, s.Gate.Good.Revision, s.ControlPlanes.Revision}
	for i, n := range nodes {
		if nodes[i].API = d.survey.APIs[n.Name]; !slices.Contains(needed, n.Report.Revision) {
			needed = append(needed, n.Report.Revision)
		}
	}
	if err := d.fetch(ctx, s, needed...); err != nil {
		return State{}, false, err
	}
	f := d.facts
	if f.Invalid == nil {
		d.Memory.Library.Add(f.Next)
	}
	f.Now, f.Nodes, f.Steward, f.Library = time.Now(), nodes, d.Steward, &d.Memory.Library
	f.Etcd, f.EtcdErr, f.AddonsPending = d.survey.Etcd, d.survey.EtcdErr, d.AddonsPending()
	f.RemovedAPIs = func(version string) ([]string, error) { return d.Surveyor.RemovedAPIs(ctx, nodes, version) }
	f.Keys = func(target *spec.Cluster) error { return d.Keys(ctx, target) }
	f.Addons = func(names []string) (string, error) { return d.askAddons(ctx, names) }
	next, backUp = Next(s, f)
	next.Why, next.Hint = redact.Secrets(next.Why), redact.Secrets(next.Hint)
	next.Refusal = redact.Secrets(next.Refusal)
	d.rested = basis{}
	if next.Phase == rendezvous.Done && len(next.Orders) == 0 && same(next, s) {
		d.rested = from
	}
	return next, backUp, ctx.Err()
}

// basis is all that can give a finished rollout new work, apart from the next survey. The Nodes are compared
// as pointers, which the cache keeps while a Node doesn't change.
type basis struct {
	nodes             []*corev1.Node
	serial            int64
	published, addons string
	request           rendezvous.Request
}

func (d *Director) basis(ctx context.Context) basis {
	nodes, _ := d.Kube.CachedNodes().List(ctx) // without them, the round goes on and meets the error
	return basis{nodes, d.state.Serial, d.facts.Published, fmt.Sprint(d.AddonsPending()), d.facts.Request}
}

func (b basis) same(other basis) bool {
	return len(b.nodes) > 0 && slices.Equal(b.nodes, other.nodes) &&
		b.serial == other.serial && b.published == other.published && b.addons == other.addons && b.request == other.request
}

// addonsAnswer is why the add-ons were last found to be unsettled.
type addonsAnswer struct {
	rollout int
	mark    string
	err     error
	until   time.Time
}

// askAddons repeats a "not yet" for a while. Asking renders manifests and lists pods, which takes the longer the
// larger the cluster is.
func (d *Director) askAddons(ctx context.Context, names []string) (string, error) {
	if last := &d.addons; last.err == nil || last.rollout != d.state.Number || time.Now().After(last.until) {
		began := time.Now()
		last.mark, last.err = d.Addons(ctx, d.Memory.Following(), names)
		last.rollout, last.until = d.state.Number, time.Now().Add(max(time.Second, 4*time.Since(began)))
	}
	return d.addons.mark, d.addons.err
}

// readSSM reads the request before the spec, so that a request never seems to be for a revision from the future.
func (d *Director) readSSM(ctx context.Context) error {
	request, err := d.Records.Request(ctx)
	if err != nil && !fault.Failed(err) { // a damaged request is none
		return err
	}
	d.published.Infrastructure = cmp.Or(d.published.Infrastructure, d.Infrastructure)
	published, err := d.Store.ReadSpec(ctx, d.published)
	switch f := &d.facts; {
	case published.ID != "" && published.ID != d.ClusterID:
		return fault.Wait("the published spec is that of cluster ID %s, and this cluster is %s", published.ID, d.ClusterID)
	case fault.Failed(err) && published.ID != "":
		f.Published, f.Next, f.Invalid = revision.Name([]byte(err.Error())), revision.Opened{}, err
	case err != nil:
		return err
	case revision.Name(published.Text) != f.Published:
		f.Published = revision.Name(published.Text)
		f.Next, f.Invalid = d.Open.Open("the published spec", published.Text)
	}
	d.published, d.facts.Request, d.read = published, request, time.Now()
	return nil
}
