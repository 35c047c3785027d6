package revision

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// Opened is a revision's text, and the spec that it holds.
type Opened struct {
	Text []byte
	Spec *spec.Cluster
	// Violations lists the validation rules that the spec breaks. The rules are newer than the spec, so
	// it stays in force.
	Violations error
}

// Name returns the revision's name.
func (o Opened) Name() string { return Name(o.Text) }

// Opener parses a spec that may be older than some validation rules. violations lists those that it
// breaks. place stands for the text in messages.
type Opener func(place string, text []byte) (c *spec.Cluster, violations, err error)

// Open parses a revision.
func (open Opener) Open(place string, text []byte) (Opened, error) {
	c, violations, err := open(place, text)
	switch {
	case spec.HasUnknownField(err):
		return Opened{}, fault.Fail("%w", err).Hint("if that is spelt right, this agent is too old for the spec: install a newer one")
	case err != nil:
		return Opened{}, fault.Fail("%w", err).Hint(correctIt)
	}
	return Opened{text, c, violations}, nil
}

const correctIt = "correct the spec, then: agent publish FILE"

// Admit says why a cluster that runs on one revision can't take the next, or returns nil.
func Admit(inForce, next Opened) error {
	if err := cmp.Or(addedProblems(inForce.Violations, next.Violations), spec.Immutable(inForce.Spec, next.Spec)); err != nil {
		return fault.Fail("%w", err).Hint(correctIt)
	}
	return nil
}

var lineNumber = regexp.MustCompile(`line \d+`)

// gist is a problem's message without the line numbers in it, which move when the spec is edited.
func gist(p yamldoc.Problem) string { return lineNumber.ReplaceAllString(p.Message, "") }

// addedProblems returns the problems of the next spec that the one in force doesn't have. A running
// node refuses those, but a problem that it already has doesn't block other changes.
func addedProblems(inForce, next error) error {
	invalid, ok := errors.AsType[*yamldoc.Invalid](next)
	if !ok {
		return next
	}
	added := &yamldoc.Invalid{Name: invalid.Name, Problems: slices.Clone(invalid.Problems)}
	if old, ok := errors.AsType[*yamldoc.Invalid](inForce); ok {
		added.Problems = slices.DeleteFunc(added.Problems, func(p yamldoc.Problem) bool {
			return slices.ContainsFunc(old.Problems, func(o yamldoc.Problem) bool { return o.Path == p.Path && gist(o) == gist(p) })
		})
	}
	if len(added.Problems) == 0 {
		return nil
	}
	return added
}
