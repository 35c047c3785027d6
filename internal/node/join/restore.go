package join

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
)

// Restorer puts a backup in place, and then calls [Joiner.Revive].
type Restorer interface {
	// IfLost does so if the cluster has lost every control plane.
	IfLost(context.Context, *host.Machine) (restored bool, err error)
	// WhyNot returns what kept IfLost from restoring, or nil.
	WhyNot() error
	// Salvage calls stop if the cluster is lost, and then saves what this node's etcd learner has.
	Salvage(ctx context.Context, stop func() error) (lost bool, err error)
	// Resume finishes a restore that was cut off.
	Resume(context.Context, *host.Machine) error
}

// restoreIfLost is for a control plane that can't join. It returns the cause unless there is a restore
// to report on.
func (n *Joiner) restoreIfLost(ctx context.Context, m *host.Machine, joinState state.Join, cause error) (state.Join, error) {
	switch {
	case n.Restorer == nil:
	case joinState.Stage == state.Learning && errors.Is(cause, etcd.ErrNoQuorum):
		if lost, err := n.Restorer.Salvage(ctx, func() error { return n.Stop(ctx, m) }); lost || err != nil {
			return joinState.At(state.Abandoned), err
		}
	case slices.Contains([]state.Stage{"", state.Preparing, state.Queuing, state.Admitted}, joinState.Stage):
		restored, err := n.Restorer.IfLost(ctx, m)
		if restored {
			return state.ReadJoin(m)
		}
		cause = cmp.Or(err, cause)
	}
	return joinState, cause
}

// BeginRestore records that a backup's files are about to be put in place.
func (n *Joiner) BeginRestore(m *host.Machine) error { return n.newState(state.Restoring).Write(m) }

func (n *Joiner) resumeRestore(ctx context.Context, m *host.Machine) (state.Join, error) {
	if n.Restorer == nil {
		return state.Join{}, fault.Fail("a restore was cut off, and the cluster no longer has backups").Hint("put the spec's backup section back")
	}
	if err := n.Restorer.Resume(ctx, m); err != nil {
		return state.Join{}, err
	}
	return state.ReadJoin(m)
}

// CheckDown returns an error while the cluster with this CA still answers. SSM knows only of control
// planes that ran the agent under this prefix, and others may be keeping the cluster alive.
func (n *Joiner) CheckDown(ctx context.Context, caHash string) error {
	join, _ := n.Rendezvous.JoinData(ctx) // it may well have expired
	for _, endpoint := range slices.Compact([]string{n.Cluster.Endpoint, join.Endpoint}) {
		if endpoint == "" {
			continue
		}
		if info, err := n.Network.ClusterInfo(ctx, endpoint); err == nil && pki.OfferedCA(info, caHash) != nil {
			return fault.Fail("the cluster still answers at %s, and a restore would make a second one with its CA", endpoint).
				Hint("let this node join it; or terminate all of its control planes first")
		}
	}
	return nil
}

// EndpointAnswers reports whether any cluster is served at the spec's endpoint. A founder's API server
// doesn't count until it has been seeded: it answers Forbidden.
func (n *Joiner) EndpointAnswers(ctx context.Context) bool {
	if n.Cluster.Endpoint == "" {
		return false
	}
	// A load balancer with no target may drop the connection, and every bootstrap then waits this long.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := n.Network.ClusterInfo(ctx, n.Cluster.Endpoint)
	return err == nil || errors.Is(err, refusal(http.StatusUnauthorized))
}
