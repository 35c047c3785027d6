package handover

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/internal/host"
)

// concurrency is how many requests are in flight at once.
const concurrency = 8

type action string

const (
	leave  action = ""
	create action = "create"
	update action = "update"
	repair action = "repair"
)

// task is what is to be done about one rendered object.
type task struct {
	item
	action action
}

// plan is the way from a record to a rendering.
type plan struct {
	record *record
	tasks  []task
	// surplus is what the agent once applied, and the spec no longer asks for.
	surplus []ref
}

// intact reports, from the record alone, that there is nothing to do.
func (a *Addon) intact(ctx context.Context, r *record) (bool, error) {
	if theirs, err := a.takenOver(ctx); theirs || err != nil {
		return theirs, err
	}
	seen, err := a.look(ctx, r.Objects, r)
	if err != nil {
		return false, err
	}
	for i, e := range r.Objects {
		if !seen[i].exists || a.owned && seen[i].digest != e.Live {
			return false, nil
		}
	}
	return true, nil
}

func (a *Addon) takenOver(ctx context.Context) (bool, error) {
	if a.anchor == nil {
		return false, nil
	}
	live, err := a.client.Get(ctx, a.anchor.stub())
	return sight(live).claimed, err
}

func (a *Addon) look(ctx context.Context, entries []entry, r *record) ([]sighting, error) {
	seen := make([]sighting, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for i, e := range entries {
		group.Go(func() (err error) {
			if e.Serves != "" && r.find(e.ref) != nil {
				if seen[i].exists, err = served(ctx, a.client, e); seen[i].exists || err != nil {
					return err
				}
			}
			live, err := a.client.Get(ctx, e.stub())
			if err != nil {
				return fmt.Errorf("read %s: %w", e.ref, err)
			}
			seen[i] = sight(live)
			return nil
		})
	}
	return seen, group.Wait()
}

func (a *Addon) compare(ctx context.Context, r *record) (*plan, error) {
	theirs, err := a.takenOver(ctx)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, wanted := range a.rendering.items {
		entries = append(entries, wanted.entry)
	}
	for _, old := range r.Objects {
		if a.prunes(old, r) && !slices.ContainsFunc(entries, func(e entry) bool { return e.same(old.ref) }) {
			entries = append(entries, old)
		}
	}
	seen, err := a.look(ctx, entries, r)
	if err != nil {
		return nil, err
	}
	p := &plan{record: r}
	for i, e := range entries {
		switch {
		case i < len(a.rendering.items):
			wanted := a.rendering.items[i]
			p.tasks = append(p.tasks, task{wanted, a.decide(wanted, r, seen[i], theirs)})
		case seen[i].exists && !seen[i].claimed:
			p.surplus = append(p.surplus, e.ref)
		}
	}
	return p, nil
}

// prunes reports whether an object goes when it leaves the spec. One that may hold people's data stays.
func (a *Addon) prunes(e entry, r *record) bool {
	return !a.seeds && r.Input != a.input &&
		!slices.Contains([]string{"CustomResourceDefinition", "Namespace", "Secret"}, e.Kind)
}

// decide is the rule against fighting. Theirs says that someone else now manages the add-on.
func (a *Addon) decide(wanted item, r *record, live sighting, theirs bool) action {
	old := r.find(wanted.ref)
	// A newer agent may render the same spec differently. That alone is no reason to apply it.
	changed := r.Input != a.input && (old == nil || old.Rendered != wanted.Rendered)
	switch {
	case theirs && (!changed || !r.Finished):
		return leave // even what is missing: they may have removed it on purpose
	case !live.exists:
		return create
	case wanted.ifAbsent, old == nil && live.claimed && !a.owned:
		return leave
	case changed:
		return update
	case a.owned && (old == nil || old.Live != live.digest):
		return repair
	}
	return leave
}

// changes describes the plan. A first installation is one change, not a hundred.
func (p *plan) changes(a *Addon) []host.Change {
	var changes []host.Change
	note := func(format string, args ...any) {
		changes = append(changes, host.Change{Summary: fmt.Sprintf(format, args...), Initial: !p.record.Finished})
	}
	created := 0
	for _, t := range p.tasks {
		switch {
		case t.action == create && !a.seeds && !p.record.Finished:
			created++
		case t.action != leave:
			note("%s %s", t.action, t.ref)
		}
	}
	if created > 0 {
		note("install %s %s: create %d objects", a.name, a.rendering.version, created)
	}
	for _, object := range p.surplus {
		note("delete %s", object)
	}
	if len(changes) == 0 && p.record.Input != a.input && len(p.tasks)+len(p.record.Objects) > 0 {
		note("bring the ConfigMap kube-system/%s up to date", recordName(a.name))
	}
	return changes
}
