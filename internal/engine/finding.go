package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Finding is what a check saw, with the fix for it.
type Finding struct {
	// Changes is empty when all is as it should be.
	Changes []host.Change
	// Apply makes the changes. It may be killed at any point. Without it, they are only reported.
	Apply Action
	// Note is a short fact for status, such as a version. It is shown beside an error too.
	Note string
	// Warning is something that a person should know, and that doesn't stop the step.
	Warning string
	// Gauges are figures for the metrics, by name without the prefix nodeboot_.
	Gauges map[string]float64
	// InPlace goes with an error about something that is set up as it should be, but doesn't work.
	// The steps that need this one then start anyway, since one of them may be the cure.
	InPlace bool
}

// Action makes a finding's changes. It is an OnMachine, an OnCluster, or several of those.
type Action interface {
	Run(context.Context, *host.Machine) error
	changesMachine() bool
}

// OnMachine is an action that changes this machine. It holds its step's lock: see [host.Machine.LockStep].
type OnMachine func(context.Context, *host.Machine) error

// Run implements Action.
func (f OnMachine) Run(ctx context.Context, m *host.Machine) error { return f(ctx, m) }
func (OnMachine) changesMachine() bool                             { return true }

// OnCluster is an action that changes the cluster, AWS or the agent's own records. It gets no
// Machine and takes no lock, so nothing that happens on the machine can delay it.
type OnCluster func(context.Context) error

// Run implements Action.
func (f OnCluster) Run(ctx context.Context, _ *host.Machine) error { return f(ctx) }
func (OnCluster) changesMachine() bool                             { return false }

// Fix returns a finding of one change. The summary is formatted as by fmt.Sprintf.
func Fix(apply Action, summary string, args ...any) Finding {
	return Finding{Changes: []host.Change{{Summary: fmt.Sprintf(summary, args...)}}, Apply: apply}
}

// Files returns how the machine differs from files, and the action that writes them.
func Files(v host.View, files ...host.File) (Finding, error) {
	changes, err := host.Diff(v, files...)
	return Finding{Changes: changes, Apply: OnMachine(func(_ context.Context, m *host.Machine) error { return m.Write(files...) })}, err
}

// Then adds the changes of next, which are made only once f's own have succeeded.
func (f *Finding) Then(next Finding) { f.add(next, false) }

// Also adds the changes of other, which are made even if f's own fail. It is for many objects of
// a kind, where one that is refused must not hold up the rest.
func (f *Finding) Also(other Finding) { f.add(other, true) }

func (f *Finding) add(more Finding, independent bool) {
	if len(more.Changes) == 0 {
		return
	}
	all, ok := f.Apply.(actions)
	if !ok && len(f.Changes) > 0 && f.Apply != nil {
		all = actions{{Action: f.Apply}}
	}
	if more.Apply != nil {
		f.Apply = append(all, part{more.Apply, independent})
	}
	f.Changes = append(f.Changes, more.Changes...)
}

// actions are those that Then and Also have added, in order.
type actions []part

type part struct {
	Action
	independent bool
}

func (all actions) changesMachine() bool { return slices.ContainsFunc(all, part.changesMachine) }

// Run reports the first few failures.
func (all actions) Run(ctx context.Context, m *host.Machine) error {
	const mostReported = 3
	var errs []error
	for _, next := range all {
		if len(errs) > 0 && (!next.independent || ctx.Err() != nil) {
			break
		}
		if err := next.Run(ctx, m); err != nil && len(errs) < mostReported {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
