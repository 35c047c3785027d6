package engine

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Batch returns one finding for the many objects of a kind that keep coming, such as certificate requests.
// Their actions must be OnCluster, and run several at a time. One that fails doesn't stop the others.
//
// If the check after a batch finds only other changes, the step works, and those are its next batch.
func Batch(findings []Finding) Finding {
	var all Finding
	var applies batch
	for _, f := range findings {
		if len(f.Changes) > 0 {
			all.Changes, applies = append(all.Changes, f.Changes...), append(applies, f.Apply)
		}
	}
	all.Apply = applies
	return all
}

type batch []Action

func (batch) changesMachine() bool { return false }

// Run reports the first failure.
func (all batch) Run(ctx context.Context, _ *host.Machine) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, next := range all {
		group.Go(fault.Recovered(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return next.Run(ctx, nil)
		}))
	}
	return group.Wait()
}

// follows reports whether f is a further batch, with nothing left of the one that was applied.
func (f Finding) follows(applied Finding) bool {
	made := map[string]bool{}
	for _, change := range applied.Changes {
		made[change.Summary] = true
	}
	_, isBatch := f.Apply.(batch)
	return isBatch && !slices.ContainsFunc(f.Changes, func(c host.Change) bool { return made[c.Summary] })
}
