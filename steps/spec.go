package steps

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// clusterSpec: the node has a good spec, a profile and a name, and has kept them on disk.
func clusterSpec(s *Source) engine.Step {
	var (
		answer  identity.Answer
		adopted bool
		saved   bool // Apply has just kept the answer, so the check that follows needn't ask AWS
		forced  atomic.Bool
		stale   atomic.Bool
	)
	return engine.Step{
		Name:     "spec",
		Needs:    []string{"identity"},
		Mode:     engine.Duty,
		Patience: 10 * time.Second,
		Every:    24 * time.Hour, // Wake sets the pace, which the spec itself gives
		Wake: func(ctx context.Context, wake func()) {
			s.pace(ctx, stale.Load, func(asked bool) { forced.CompareAndSwap(false, asked); wake() })
		},
		Check: func(ctx context.Context, v host.View) (f engine.Finding, err error) {
			if !saved {
				if answer, adopted, err = s.resolve(ctx); err != nil {
					return f, err
				}
			}
			saved = false
			kept, err := identity.ReadKept(v, answer.Kept.InstanceID)
			if err != nil {
				return f, err
			}
			// Nothing may use the name until it is on disk. A new spec alone needn't wait, as for a full disk.
			if kept.NodeName == answer.Kept.NodeName {
				s.offer(answer, adopted, forced.Swap(false))
			}
			if !kept.Same(answer.Kept) {
				f = engine.Differs("keep the spec in %s", identity.KeptPath)
			}
			f.Note = "cluster " + answer.Kept.Cluster + ", profile " + answer.Kept.Profile
			if stale.Store(answer.Stale != nil); answer.Stale != nil {
				f.Warning = "using the last good spec: " + answer.Stale.Error()
				if remedy := fault.Remedy(answer.Stale); remedy != "" {
					f.Warning += "; " + remedy
				}
			}
			return f, nil
		},
		Apply: func(_ context.Context, m *host.Machine) error {
			file, err := answer.Kept.File()
			if err == nil {
				err = m.Write(file)
			}
			saved = err == nil
			return err
		},
	}
}

// pace calls reread when the spec is due to be read again, or somebody has asked for that. A node
// in trouble reads sooner, since a new spec may be the cure.
func (s *Source) pace(ctx context.Context, stale func() bool, reread func(asked bool)) {
	const whenFailed, whenUnwell = 20 * time.Second, 90 * time.Second
	failed := func(s engine.Status) bool { return s.State == engine.Failed }
	for last := time.Now(); ; {
		n, replaced := s.current()
		var due <-chan time.Time
		var interval time.Duration
		if n != nil {
			interval = n.Spec.Reconcile.Interval
			due = time.After(wait.Jitter(min(interval, whenFailed), 0.2))
		}
		select {
		case <-ctx.Done():
			return
		case <-replaced:
		case <-s.reread:
			reread(true)
		case <-due:
			switch r := s.record(); {
			case slices.ContainsFunc(slices.Concat(r.Steps, r.Steward), failed):
				interval = min(interval, whenFailed)
			case stale() || !r.Ready():
				interval = min(interval, whenUnwell)
			}
			if time.Since(last) >= interval {
				last = time.Now()
				reread(false)
			}
		}
	}
}

// resolve asks who this node is, bound by what its disk shows.
func (s *Source) resolve(ctx context.Context) (answer identity.Answer, adopted bool, err error) {
	mark, err := join.ReadMark(s.view)
	if err != nil {
		return answer, false, err
	}
	var standing identity.Standing
	// A node that is only waiting to join follows a new cluster ID, or a corrected profile.
	if mark.Stage != "" && mark.Stage != join.Preparing {
		standing = identity.Standing{ClusterID: mark.ClusterID, Role: spec.Worker}
		if mark.ControlPlane {
			standing.Role = spec.ControlPlane
		}
	}
	if credentials, err := kubelet.ReadCredentials(s.view); err == nil {
		standing.NodeName = credentials.NodeName
	}
	answer, err = s.resolver.Resolve(ctx, s.view, standing)
	return answer, join.Adopted(s.view), err
}
