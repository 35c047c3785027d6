package host

import (
	"context"
	"errors"
)

// Plan is changes that a check found, each with the call that makes it. It suits work on the
// cluster, where finding a change twice would cost more calls to the API server or to AWS.
type Plan struct {
	Changes []Change
	// Note and Warning are as in a step's finding.
	Note, Warning string

	calls []func(context.Context) error
}

// Add appends a change.
func (p *Plan) Add(summary string, call func(context.Context) error) {
	p.Changes, p.calls = append(p.Changes, Change{Summary: summary}), append(p.calls, call)
}

// Apply makes the changes in order, and stops at the first that fails.
func (p *Plan) Apply(ctx context.Context) error {
	for _, call := range p.calls {
		if err := call(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ApplyEach makes changes that don't depend on each other, so that one bad object can't hold up
// the rest. It reports the first few failures.
func (p *Plan) ApplyEach(ctx context.Context) error {
	const mostReported = 3
	var errs []error
	for _, call := range p.calls {
		if err := call(ctx); err != nil && len(errs) < mostReported {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
