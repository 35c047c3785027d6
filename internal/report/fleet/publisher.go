package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// The ages of the cluster's report at which its author writes it again, another control plane takes
// it over, and `agent fleet` stops believing it.
const (
	renewAfter    = 45 * time.Second
	takeOverAfter = 70 * time.Second
	staleAfter    = 105 * time.Second
)

const (
	// publishPace is how often the record is compared with the last report. Comparing makes no call to SSM.
	publishPace = 2 * time.Second
	// changeGap is the least time between writes that leave the verdict as it is, and between tries
	// after an error. An account may write to SSM three times a second.
	changeGap = 6 * time.Second
	// callTimeout keeps a call that hangs from letting the report go stale.
	callTimeout = 10 * time.Second
)

// NodeCache is the cluster's Nodes, as kube.Client.CachedNodes keeps them.
type NodeCache interface {
	List(context.Context) ([]*corev1.Node, error)
	Watch(ctx context.Context, changed func())
}

// Publisher is one control plane's part in keeping the cluster's report in SSM. The steward writes
// it. Any other control plane writes only if it wrote the last one, or that one is overdue. So the
// report goes on without a steward, and a control plane that is cut off from the rest, and sees a
// broken cluster, doesn't overwrite theirs.
type Publisher struct {
	Records *rendezvous.Records
	Record  func() checkpoint.Record
	Nodes   NodeCache

	// written is this control plane's last report. It is zero while another one is the author.
	written   rendezvous.Health
	writtenAt time.Time
	// readAt is when to look again at a report that another control plane writes.
	readAt time.Time

	watchNodes   func()
	nodesChanged atomic.Bool
	notReady     []string

	mu  sync.Mutex
	err error
}

// Run keeps the report current until ctx ends. It is its step's Watch, and calls changed when Check
// has something new to say. It is no apply, since then each write would add to the journal and the checkpoint.
func (p *Publisher) Run(ctx context.Context, changed func()) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Only an author needs a copy of the Nodes.
	p.watchNodes = sync.OnceFunc(func() {
		watching.Go(func() { p.Nodes.Watch(ctx, func() { p.nodesChanged.Store(true) }) })
	})
	for {
		pause, err := publishPace, p.publish(ctx)
		if err != nil {
			pause = changeGap
		}
		p.mu.Lock()
		before := p.err
		p.err = err
		p.mu.Unlock()
		if err != nil || before != nil {
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Check returns the error of the last try at the report.
func (p *Publisher) Check(context.Context, host.View) (engine.Finding, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return engine.Finding{}, p.err
}

func (p *Publisher) publish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	record := p.Record()
	// A daemon that has just started has no verdict yet, and must not replace a good one.
	_, judged := record.ClusterVerdict()
	steward := len(record.Steward) > 0 && judged
	if !steward && time.Now().Before(p.readAt) {
		return nil
	}
	author := p.written.Author != ""
	if author && !p.due(p.compose(ctx, record)) {
		return nil
	}
	if !steward {
		if may, err := p.mayWrite(ctx, record.InstanceID, judged); !may {
			return err
		}
	}
	report := p.compose(ctx, record)
	if err := p.Records.PutHealth(ctx, masked(report)); err != nil {
		return err
	}
	p.written, p.writtenAt, p.readAt = report, time.Now(), time.Time{}
	return nil
}

func (p *Publisher) due(report rendezvous.Health) bool {
	age := time.Since(p.writtenAt)
	return report.Healthy != p.written.Healthy || age >= renewAfter || age >= changeGap && !reflect.DeepEqual(report, p.written)
}

// mayWrite reads the report, to see whether a control plane that isn't the steward may replace it.
func (p *Publisher) mayWrite(ctx context.Context, self string, judged bool) (bool, error) {
	stored, found, err := p.Records.Health(ctx)
	if err != nil && (!fault.Failed(err) || stored.Written.IsZero()) {
		return false, err
	}
	// A report in a later format is left to its author for as long as that one keeps it fresh.
	wait := takeOverAfter - time.Since(stored.Written)
	switch {
	case !found && err == nil, errors.Is(err, rendezvous.ErrDamaged), wait <= 0:
		return true, nil
	case stored.Author == self:
		return judged, nil
	}
	// Jitter lets one control plane take over before the others look.
	p.written, p.readAt = rendezvous.Health{}, time.Now().Add(min(wait, takeOverAfter)+rand.N(10*time.Second))
	return false, nil
}

func (p *Publisher) compose(ctx context.Context, record checkpoint.Record) rendezvous.Health {
	p.watchNodes()
	if p.nodesChanged.Swap(false) || p.written.Author == "" {
		ctx, cancel := context.WithTimeout(ctx, publishPace)
		defer cancel()
		// Without an API server the last list stands, and the verdict says what is wrong.
		if nodes, err := p.Nodes.List(ctx); err == nil {
			p.notReady = notReady(nodes)
		}
	}
	report := judge(record)
	report.NotReady, report.NotReadyCount = p.notReady, len(p.notReady)
	return report
}
