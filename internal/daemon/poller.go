package daemon

import (
	"cmp"
	"context"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
)

// Poller finds out who this node is, and keeps reading its spec. No other step exists until it has
// an answer, so an agent that isn't on an instance of a known cluster changes nothing.
type Poller struct {
	// Connect asks IMDS which instance this is.
	Connect func(context.Context) (*identity.Resolver, error)
	// Offer is called with the first answer, and with each that differs from the last.
	Offer   func(*identity.Resolver, identity.Answer)
	Records host.Records
	Record  func() checkpoint.Record

	resolver *identity.Resolver // set by the identity step, which the others need
	tag      *statusTag
	// justSaved is the answer that an apply has saved, so that the check after it needn't ask AWS.
	justSaved *identity.Answer

	// offering keeps offers in order. It is held across Offer, which mu must not be.
	offering sync.Mutex

	mu       sync.Mutex
	offered  identity.Answer
	stale    bool
	lastRead time.Time
	forced   bool
	wake     func()
}

// Steps returns the daemon's own steps, which run before there is a spec and for as long as it does.
func (p *Poller) Steps() []engine.Step {
	p.tag = &statusTag{record: p.Record, resolver: p.Resolver}
	return []engine.Step{
		{Name: "identity", Check: p.checkIdentity},
		{
			Name: "spec", Needs: []string{"identity"}, Mode: engine.Duty, MaxBackoff: 10 * time.Second,
			Interval: 24 * time.Hour, // the Watch sets the pace, which the spec itself gives
			Check:    p.checkSpec, Watch: p.pace,
		},
		p.tag.step(),
	}
}

// Resolver returns what Connect did. Only a step that needs the step identity may call it.
func (p *Poller) Resolver() *identity.Resolver { return p.resolver }

// Reread has the spec read now, and every step checked again.
func (p *Poller) Reread() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forced = true; p.wake != nil {
		p.wake()
	}
}

// checkIdentity asks IMDS only until it has answered: an instance's identity lasts as long as its boot.
func (p *Poller) checkIdentity(ctx context.Context, _ host.View) (engine.Finding, error) {
	if p.resolver == nil {
		resolver, err := p.Connect(ctx)
		if err != nil {
			return engine.Finding{}, err
		}
		p.resolver = resolver
	}
	i := p.resolver.Instance
	return engine.Finding{Note: i.ID + ", " + i.Type + " in " + i.Zone}, nil
}

// checkSpec is done when the node has a good spec, a profile and a name, and has saved them.
func (p *Poller) checkSpec(ctx context.Context, v host.View) (engine.Finding, error) {
	answer, err := p.read(ctx, v)
	if err != nil {
		return engine.Finding{}, err
	}
	saved, err := identity.ReadSaved(v, answer.Saved.InstanceID)
	if err != nil {
		return engine.Finding{}, err
	}
	// Nothing may use the name until it is on disk. A new spec alone needn't wait for that, since
	// the disk may be full.
	if saved.NodeName == answer.Saved.NodeName {
		if answer, _, err = p.offer(v, &answer); err != nil {
			return engine.Finding{}, err
		}
	}
	var finding engine.Finding
	if !saved.Same(answer.Saved) {
		finding = engine.Fix(engine.OnCluster(func(context.Context) error { return p.save(answer) }), "save the spec in %s", identity.SavedPath)
	}
	finding.Note, finding.Warning = "cluster "+answer.Saved.Cluster+", profile "+answer.Saved.Profile, answer.Warning()
	return finding, nil
}

func (p *Poller) read(ctx context.Context, v host.View) (identity.Answer, error) {
	if answer := p.justSaved; answer != nil {
		p.justSaved = nil
		return *answer, nil
	}
	answer, err := p.resolver.Resolve(ctx, v)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stale, p.lastRead = answer.Stale != nil, time.Now()
	return answer, err
}

func (p *Poller) save(answer identity.Answer) error {
	file, err := answer.Saved.File()
	if err == nil {
		err = p.Records.Write(file)
	}
	if err == nil {
		p.justSaved = &answer
	}
	return err
}

// offer brings an answer, or the last one if fresh is nil, up to date with the node's record of turns. It calls
// Offer if the result has changed or Reread has asked for that, and reports whether it did.
func (p *Poller) offer(v host.View, fresh *identity.Answer) (_ identity.Answer, offered bool, err error) {
	p.offering.Lock()
	defer p.offering.Unlock()
	last := p.Latest()
	answer, err := p.resolver.Follow(v, *cmp.Or(fresh, &last))
	if err != nil {
		return answer, false, err
	}
	p.mu.Lock()
	offered = p.forced || last.Adopted != answer.Adopted || !last.Saved.Same(answer.Saved) || !reflect.DeepEqual(last.Leave, answer.Leave)
	p.offered, p.forced = answer, false
	p.mu.Unlock()
	if offered {
		p.Offer(p.resolver, answer)
	}
	return answer, offered, nil
}

// Latest returns the last answer that was offered, or the zero Answer.
func (p *Poller) Latest() identity.Answer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.offered
}

// Follow replaces the node's steps if its record of turns has changed them. It needs an earlier offer, and
// asks AWS nothing.
func (p *Poller) Follow(v host.View) error {
	before := p.Latest().Saved
	answer, offered, err := p.offer(v, nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	if offered && !before.Same(answer.Saved) && p.wake != nil {
		p.wake() // to have it saved
	}
	return err
}

// pace has the spec read again whenever that is due.
func (p *Poller) pace(ctx context.Context, read func()) {
	p.mu.Lock()
	p.wake = read
	p.mu.Unlock()
	// Jitter keeps nodes that launched together from calling SSM together.
	for stretch := 1 + rand.Float64()/5; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if p.due(stretch) {
			read()
		}
	}
}

// due reports whether it is time to read the spec. That comes sooner for a node that has trouble, since a
// new spec may fix it.
func (p *Poller) due(stretch float64) bool {
	const whenFailed, whenNotReady = 20 * time.Second, 90 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.offered.Spec == nil {
		return false // the engine retries the step by itself
	}
	interval, age := p.offered.Spec.Reconcile.Interval, time.Duration(float64(time.Since(p.lastRead))/stretch)
	if age >= whenFailed {
		r := p.Record()
		switch {
		case slices.ContainsFunc(slices.Concat(r.Steps, r.Steward), func(s engine.Status) bool { return s.State == engine.Failed }),
			p.offered.Ahead.Revision != "" && !r.Ready():
			interval = min(interval, whenFailed)
		case p.stale || !r.Ready():
			interval = min(interval, whenNotReady)
		}
	}
	if age < interval {
		return false
	}
	p.lastRead = time.Now()
	return true
}
