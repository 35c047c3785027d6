// Package engine runs steps: it checks, applies if need be, checks again, and reports.
//
// Bootstrap, resume, drift repair and `agent plan` are all that one loop. The engine knows no
// step by name, and believes the machine rather than any record.
package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Step is one thing that must be true.
//
// Check and Apply are never called at the same time, so they may share variables. Both return a
// fault for what isn't there yet, rather than block: the engine tries again.
type Step struct {
	// Name is stable: people and programs see it.
	Name string
	// Needs names earlier steps that must have been done before this one starts.
	Needs []string
	// Check says how the machine differs from what is wanted, and changes nothing.
	Check func(context.Context, host.View) (Finding, error)
	// Apply makes the changes that Check has just found. It may be killed at any point.
	// A step that only observes has none.
	Apply func(context.Context, *host.Machine) error

	Mode Mode
	// Advisory steps are shown, but the node is ready without them.
	Advisory bool
	// Input is a Hash of what the step was made from, for the record.
	Input string

	// Every is how often a done step is checked again, if not at the engine's own interval.
	Every time.Duration
	// Patience caps the backoff of a waiting step; it is two seconds if unset. Raise it for a
	// step that polls AWS, and lower it for one that polls something cheap on the critical path.
	Patience time.Duration
	// Wake, if set, runs beside the step from when its needs are met until its context ends,
	// and calls wake to have the step checked now.
	Wake func(ctx context.Context, wake func())
}

// Mode says what kind of work a step's Apply is.
type Mode int

const (
	// Repair brings the machine in line with the spec. Its changes can be held back.
	Repair Mode = iota
	// Duty keeps the cluster working, as renewing a token does, and is never held back.
	Duty
)

// Finding is what a check saw.
type Finding struct {
	// Changes is empty when all is as it should be.
	Changes []host.Change
	// Note is a short fact for status, such as a version. It counts beside an error too.
	Note string
	// Warning is something that a person should know, and that doesn't stop the step.
	Warning string
}

// Found turns what host.Diff and its like return into what a Check returns.
func Found(changes []host.Change, err error) (Finding, error) {
	return Finding{Changes: changes}, err
}

// Differs returns a finding of one change that disturbs nothing.
func Differs(format string, args ...any) Finding {
	return Finding{Changes: []host.Change{{Summary: fmt.Sprintf(format, args...)}}}
}

// Hash returns a short digest for Step.Input.
func Hash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:8])
}

type progressKey struct{}

// Progress lets an Apply say what it is doing now, for status and the journal.
func Progress(ctx context.Context, doing string) {
	if report, ok := ctx.Value(progressKey{}).(func(string)); ok {
		report(doing)
	}
}

// Validate refuses a list that could never finish. As needs come earlier, there is no cycle.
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
