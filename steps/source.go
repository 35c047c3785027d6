package steps

import (
	"context"
	"sync"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
)

// Source makes the Node, by the two steps that come before all others. As no other step exists
// until then, an agent that isn't on an instance of a known cluster changes nothing.
type Source struct {
	view     host.View
	endpoint string
	imds     *imds.Client
	record   func() checkpoint.Record

	// Set by the identity step, and read by those that need it.
	aws      *aws.Session
	resolver identity.Resolver

	reread chan struct{}

	mu       sync.Mutex
	node     *Node
	kept     identity.Kept // what node was made from
	outdated chan struct{} // closed when node is replaced
}

// NewSource returns a source for this instance. An empty imdsEndpoint means what it does to imds.New.
func NewSource(v host.View, imdsEndpoint string, record func() checkpoint.Record) *Source {
	return &Source{
		view: v, endpoint: imdsEndpoint, imds: imds.New(imdsEndpoint), record: record,
		reread: make(chan struct{}, 1), outdated: make(chan struct{}),
	}
}

// Steps implements daemon.Source.
func (s *Source) Steps() []engine.Step {
	return []engine.Step{
		instanceIdentity(s),
		clusterSpec(s),
		statusTag(s),
	}
}

// Node looks once, for a command that is no daemon. It writes nothing. If the Node is made from
// the last good spec rather than SSM's, stale says why.
func (s *Source) Node(ctx context.Context) (n *Node, stale, err error) {
	if err := s.identify(ctx); err != nil {
		return nil, nil, err
	}
	answer, adopted, err := s.resolve(ctx)
	if err != nil {
		return nil, nil, err
	}
	return s.newNode(answer, adopted), answer.Stale, nil
}

// Reread has the spec read now, and every step checked again.
func (s *Source) Reread() {
	select {
	case s.reread <- struct{}{}:
	default:
	}
}

// Work implements daemon.Source.
func (s *Source) Work(ctx context.Context) (daemon.Work, error) {
	for {
		n, outdated := s.current()
		if n != nil {
			return n.work(outdated), nil
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return daemon.Work{}, ctx.Err()
		}
	}
}

func (s *Source) current() (*Node, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.node, s.outdated
}

// offer replaces the Node if the answer differs from the one that it was made from.
func (s *Source) offer(answer identity.Answer, adopted, always bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.node != nil && !always && s.node.Adopted == adopted && s.kept.Same(answer.Kept) {
		return
	}
	s.node, s.kept = s.newNode(answer, adopted), answer.Kept
	close(s.outdated)
	s.outdated = make(chan struct{})
}
