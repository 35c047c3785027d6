package addon

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/host"
)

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
	action  action
	manager string
}

// plan is all that must be done to bring the cluster in line with an add-on's objects.
type plan struct {
	Addon
	record  *record
	version string
	tasks   []task
	// surplus is what the agent once applied, and the spec no longer asks for.
	surplus []Ref
	// gateOpen says that the check has already seen the gate open.
	gateOpen bool
}

// intact reports whether the cluster still has all that a record lists. It renders nothing.
func (a Addon) intact(ctx context.Context, r *record) (bool, error) {
	if takenOver, err := a.takenOver(ctx); takenOver || err != nil {
		return takenOver, err
	}
	seen, err := a.observe(ctx, r.Objects, r)
	if err != nil {
		return false, err
	}
	for i, e := range r.Objects {
		if !seen[i].exists || seen[i].incomplete || seen[i].erased || a.Policy == Enforce && seen[i].digest != e.Live {
			return false, nil
		}
	}
	return true, nil
}

func (a Addon) compare(ctx context.Context, r *record, wanted rendering) (*plan, error) {
	takenOver, err := a.takenOver(ctx)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, object := range wanted.items {
		entries = append(entries, object.entry)
	}
	for _, old := range r.Objects {
		if a.prunes(old, r) && !slices.ContainsFunc(entries, func(e entry) bool { return e.same(old.Ref) }) {
			entries = append(entries, old)
		}
	}
	seen, err := a.observe(ctx, entries, r)
	if err != nil {
		return nil, err
	}
	p := &plan{Addon: a, record: r, version: wanted.version}
	for i, e := range entries {
		switch {
		case i < len(wanted.items):
			object := wanted.items[i]
			object.Skipped, object.UID = a.skips(object, r, seen[i]), seen[i].uid
			p.tasks = append(p.tasks, task{object, a.decide(object, r, seen[i], takenOver), seen[i].manager})
		case seen[i].exists && !seen[i].claimed:
			p.surplus = append(p.surplus, e.Ref)
		}
	}
	return p, nil
}

// prunes reports whether an object is deleted when it leaves the spec. One that may hold people's
// data never is.
func (a Addon) prunes(e entry, r *record) bool {
	return a.Policy != Seed && r.Input != a.Input && !slices.Contains([]string{manifest.CRDKind, "Namespace", "Secret"}, e.Kind)
}

// skips reports whether the spec has added or changed a seeded Secret that something else has taken over.
// Applying it would write the values in SSM over those that have been rotated since.
func (a Addon) skips(wanted item, r *record, live observation) bool {
	old := r.find(wanted.Ref)
	if a.Policy != Seed || wanted.Kind != "Secret" || old == nil && live.claimed || old != nil && old.Rendered == wanted.Rendered {
		return false
	}
	return live.claimed || slices.ContainsFunc(wanted.keys, func(key string) bool { return slices.Contains(live.foreignKeys, key) })
}

// decide says what to do about one object, without undoing what others have done to it.
func (a Addon) decide(wanted item, r *record, live observation, takenOver bool) action {
	old := r.find(wanted.Ref)
	// A newer agent may render the same spec differently. That alone is no reason to apply it.
	changed := r.Input != a.Input && (old == nil || old.Rendered != wanted.Rendered)
	switch {
	case takenOver && (!changed || !r.Finished):
		return leave // even if it is missing: the new owner may have removed it on purpose
	case !live.exists:
		return create
	case live.incomplete && !wanted.empty, live.erased:
		return update
	case wanted.ifAbsent, wanted.Skipped, old == nil && live.claimed && a.Policy != Enforce:
		return leave
	case changed:
		return update
	case a.Policy == Enforce && (old == nil || old.Live != live.digest):
		return repair
	}
	return leave
}

// gated reports whether a task must wait for the gate.
func (p *plan) gated(t task) bool {
	return p.Gate != nil && t.action == create && (t.workload || !p.Gate.WorkloadsOnly)
}

// allGated reports whether nothing can be done until the gate opens.
func (p *plan) allGated() bool {
	return slices.ContainsFunc(p.tasks, p.gated) &&
		!slices.ContainsFunc(p.tasks, func(t task) bool { return t.action != leave && !p.gated(t) })
}

// changes describes the plan. A first installation is one change, not a hundred.
func (p *plan) changes() []host.Change {
	var changes []host.Change
	note := func(format string, args ...any) {
		changes = append(changes, host.Change{Summary: fmt.Sprintf(format, args...), Initial: !p.record.Finished})
	}
	created := 0
	for _, t := range p.tasks {
		switch {
		case t.action == create && p.Policy != Seed && !p.record.Finished:
			created++
		case t.action != leave:
			note("%s %s", t.action, t.Ref)
		}
	}
	if created > 0 {
		note("install %s %s: create %d objects", p.Name, p.version, created)
	}
	for _, object := range p.surplus {
		note("delete %s", object)
	}
	if len(changes) == 0 && p.record.Input != p.Input && len(p.tasks)+len(p.record.Objects) > 0 {
		note("bring the ConfigMap kube-system/%s up to date", recordPrefix+p.Name)
	}
	return changes
}
