package status

import (
	"context"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Goal is what a caller wants of the node.
type Goal string

// The goals.
const (
	NodeReady Goal = "node"
	// GitOps also wants the root Application Synced and Healthy. The step that
	// watches it has the same name.
	GitOps Goal = "gitops"
)

// toward returns how far the node is toward the goal. One that it can never
// reach is a failure, with a notice that says why.
func (r *Report) toward(goal Goal) State {
	if goal == NodeReady || r.State == NotStarted || r.State == Failed || !r.Resolved {
		return r.State
	}
	step, watched := find(r.Steps, string(GitOps))
	switch {
	case !watched || r.Role == "worker":
		r.notice("only control planes watch the root Application", "run agent status --wait=gitops on one of them")
		return Failed
	case step.State == engine.Done:
		return r.State
	case step.State == engine.Failed || blocked(r.Steward, "root-app"):
		return Failed
	}
	return Waiting
}

// blocked reports whether a step, or one that it needs, has failed.
func blocked(steps []engine.Status, name string) bool {
	// Needs come earlier in the list, so one pass from its end finds them all.
	needed := []string{name}
	for _, s := range slices.Backward(steps) {
		if slices.Contains(needed, s.Name) {
			if s.State == engine.Failed {
				return true
			}
			needed = append(needed, s.Needs...)
		}
	}
	return false
}

// follow calls more with a fresh report until it returns false or ctx ends.
//
// It polls, because the checkpoint's directory may not exist yet, and a daemon
// that dies writes nothing.
func follow(ctx context.Context, v host.View, more func(Report) bool) {
	tick := time.Tick(200 * time.Millisecond)
	for more(Read(v)) {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
