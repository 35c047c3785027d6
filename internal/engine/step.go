// Package engine runs steps. For each, it checks, applies the fix that the check returned, checks
// again, and records how that went.
//
// Bootstrap, resume, drift repair and `agent plan` are all that one loop. The engine knows no step
// by name, and decides by what a check sees now, never by a record of what was done.
package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Step is one thing that must be true.
type Step struct {
	// Name is stable: people and programs see it.
	Name string
	// Needs names earlier steps that must be done before this one starts. Once the node has
	// joined, a duty no longer waits for them.
	Needs []string
	// Check says what differs from the spec, and how to fix it. It changes nothing. For something
	// that isn't there yet it returns a fault rather than block, and the engine tries again.
	Check func(context.Context, host.View) (Finding, error)

	Mode Mode
	// Advisory steps are shown, but the node is ready without them.
	Advisory bool
	// Health, if set, makes the step a part of the node's or the cluster's health. Such a step only
	// looks. Like a duty, it doesn't wait for its needs once the node has joined.
	Health Scope
	// Grace is how long an error must last before a step that is done stops being done. It keeps
	// one lost packet, or a restart, from showing as trouble.
	Grace time.Duration
	// Input is a Hash of the step's part of the spec. A new spec that changes it cancels the step's
	// running apply. Any other new spec waits for that apply to finish.
	Input string
	// Uninterruptible makes a new spec wait even then, for work that is costly to cut off.
	Uninterruptible bool

	// Interval is how often the step is checked once it is done, if not at the policy's interval.
	Interval time.Duration
	// MaxBackoff caps the pause between tries of a waiting step, and is two seconds if unset. Raise
	// it for a step that polls AWS; lower it for one that polls something cheap during a bootstrap.
	MaxBackoff time.Duration
	// Timeout limits one apply, and is ten minutes if unset.
	Timeout time.Duration
	// Watch, if set, runs beside the step until its context ends, and calls changed to have the
	// step checked now.
	Watch func(ctx context.Context, changed func())
}

// Mode says what kind of work a step does.
type Mode int

const (
	// Repair brings the machine or the cluster in line with the spec. Its changes can be held back.
	Repair Mode = iota
	// Duty keeps the cluster working, as renewing a token does. It is never held back.
	Duty
)

// Scope says whose health a step judges.
type Scope string

// The scopes of health.
const (
	NodeHealth    Scope = "node"
	ClusterHealth Scope = "cluster"
)

// Hash returns a short digest for Step.Input.
func Hash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

// HashOf is Hash for a part of the spec.
func HashOf[T any](value T) string {
	data, _ := json.Marshal(value) // a value that doesn't encode only makes a new spec wait
	return Hash(string(data))
}

type (
	progressKey struct{}
	checkingKey struct{}
)

// Progress lets an apply say what it is doing now, for status and the journal.
func Progress(ctx context.Context, doing string) {
	if report, ok := ctx.Value(progressKey{}).(func(string)); ok {
		report(doing)
	}
}

// ErrReadOnly is the answer to a check that tries to write.
var ErrReadOnly = errors.New("the agent has a bug: a check tried to change something")

// MayWrite returns ErrReadOnly in the context of a check. The clients of Kubernetes, etcd and AWS
// call it before each write, which is what makes `agent plan` safe.
func MayWrite(ctx context.Context) error {
	if ctx.Value(checkingKey{}) != nil {
		return ErrReadOnly
	}
	return nil
}

// Validate refuses a list that could never finish. Needs must come earlier, so there is no cycle.
func Validate(steps []Step) error {
	seen := map[string]bool{}
	for _, s := range steps {
		if seen[s.Name] {
			return fmt.Errorf("step %s is listed twice", s.Name)
		}
		for _, need := range s.Needs {
			if !seen[need] {
				return fmt.Errorf("step %s needs %s, which is not listed before it", s.Name, need)
			}
		}
		seen[s.Name] = true
	}
	return nil
}
