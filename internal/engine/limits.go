package engine

import (
	"context"
	"errors"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	checkTimeout        = 2 * time.Minute
	defaultApplyTimeout = 10 * time.Minute
	// stopGrace is how long a check or an apply may take to return once its time is up.
	stopGrace = 10 * time.Second
)

// check runs a step's check with a time limit, in a context in which clients refuse to write.
func check(ctx context.Context, v host.View, step Step) (finding Finding, err error) {
	err = limited(context.WithValue(ctx, checkingKey{}, true), "the check", checkTimeout, func(ctx context.Context) (err error) {
		finding, err = step.Check(ctx, v)
		return err
	})
	return finding, err
}

// limited runs call with a time limit, and turns a panic into an error.
func limited(ctx context.Context, what string, limit time.Duration, call func(context.Context) error) error {
	tooLong := errors.New(what + " took over " + limit.String())
	ctx, cancel := context.WithTimeoutCause(ctx, limit, tooLong)
	defer cancel()
	err := fault.Recovered(func() error { return call(ctx) })()
	if err != nil && errors.Is(context.Cause(ctx), tooLong) && !errors.Is(err, tooLong) {
		return fault.Wait("%w: %w", tooLong, err).Hint("%s", fault.Remedy(err))
	}
	return err
}
