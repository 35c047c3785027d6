package undo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
)

// warnFor is how long status warns about a file that was left in place. Keeping it may be the right
// answer, so the warning must end by itself.
const warnFor = 7 * 24 * time.Hour

// Files are the files that one step writes for the spec.
type Files struct {
	Record Record[File]
	Wanted []host.File
	// Links are wanted too: the target of each, by its path.
	Links map[string]string
	// Named are paths that are in the spec, even if their content isn't known at the moment.
	Named []string
	// Reader is a unit that must be restarted when a file is taken back. Optional.
	Reader string
	// Adopted is for a node on which every change counts as drift. Files that already match the
	// spec are then recorded only along with a real change.
	Adopted bool
}

// File is the entry for one path.
type File struct {
	// Before is nil if the file matched the spec when it was first recorded. An earlier release may
	// have written it, but it may as well be the distribution's.
	Before *original `json:"before,omitempty"`
	// Written holds the digest of what the agent wrote last. If that replaced its own earlier
	// content, it holds that digest too, since a crash may have come before the write.
	Written []string `json:"written"`
	// Left is when the file left the spec, if it could not be taken back.
	Left time.Time `json:"left,omitzero"`
}

func (f File) holds(digest string) bool {
	return slices.Contains(f.Written, digest) || f.Before != nil && f.Before.Digest == digest
}

func (f File) whyLeft(name string) string {
	if f.Before == nil {
		return name + " has left the spec, and stays because it may not be the agent's own; change or remove it by hand if it is"
	}
	return name + " has left the spec, and stays because it was changed after the agent wrote it"
}

func (f Files) digests() map[string]string {
	digests := map[string]string{}
	for _, file := range f.Wanted {
		digests[file.Path] = digestOf(file.Data)
	}
	for name, target := range f.Links {
		digests[name] = digestOfLink(name, target)
	}
	return digests
}

// Extend takes the result of the check that writes the files. It returns a finding that records
// them first, and that takes back those which have left the spec.
func (f Files) Extend(v host.View, write engine.Finding, writeErr error) (engine.Finding, error) {
	entries, err := f.Record.Read(v)
	if err != nil {
		return write, err
	}
	wanted := f.digests()
	leaving, err := f.checkLeaving(v, entries, wanted)
	if err != nil {
		return write, err
	}
	finding := engine.Finding{Note: write.Note, Gauges: write.Gauges, Warning: strings.Trim(write.Warning+"; "+leaving.Warning, "; ")}
	record := engine.OnMachine(func(_ context.Context, m *host.Machine) error { return f.record(m, wanted) })
	switch {
	case writeErr != nil && len(leaving.Changes) == 0:
		return finding, writeErr
	case writeErr != nil: // a file to be taken back may cause the error; if not, the next check reports it
	case len(write.Changes) > 0:
		finding.Changes, finding.Apply = write.Changes, engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
			if err := record(ctx, m); err != nil {
				return err
			}
			return write.Apply.Run(ctx, m)
		})
	case !f.Adopted && unrecorded(entries, wanted):
		finding.Changes, finding.Apply = []host.Change{{Summary: "record which files are the spec's", Initial: true}}, record
	}
	// Taking back comes last, since the step's own action may remove a file whose original is to be
	// restored.
	finding.Also(leaving)
	return finding, nil
}

func unrecorded(entries map[string]File, wanted map[string]string) bool {
	for name, digest := range wanted {
		if entry := entries[name]; !slices.Contains(entry.Written, digest) || !entry.Left.IsZero() {
			return true
		}
	}
	return false
}

// record notes what is about to be written, and saves what that will replace.
func (f Files) record(m *host.Machine, wanted map[string]string) error {
	entries, err := f.Record.Read(m)
	if err != nil {
		return err
	}
	for name, digest := range wanted {
		now, err := digestAt(m, name)
		if err != nil {
			return err
		}
		entry, known := entries[name]
		// A file that was left in place and changed since no longer counts as the agent's.
		if !known || !entry.Left.IsZero() && !entry.holds(now) {
			if entry = (File{}); now != digest || f.changesMode(m, name) {
				if entry.Before, err = save(m, name, now); err != nil {
					return err
				}
			}
		}
		written := []string{digest}
		if now != digest && slices.Contains(entry.Written, now) {
			written = append(written, now)
		}
		entries[name] = File{Before: entry.Before, Written: written}
	}
	return f.Record.Write(m, entries)
}

func (f Files) changesMode(v host.View, name string) bool {
	return slices.ContainsFunc(f.Wanted, func(file host.File) bool {
		if file.Path != name {
			return false
		}
		changes, _ := host.Diff(v, host.File{Path: name, Data: file.Data, Mode: file.Mode}) // the write reports a file that can't be read
		return len(changes) > 0
	})
}

// checkLeaving finds what to do about each recorded file that the spec no longer names.
func (f Files) checkLeaving(v host.View, entries map[string]File, wanted map[string]string) (engine.Finding, error) {
	var finding engine.Finding
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[name]
		if _, ok := wanted[name]; ok || slices.Contains(f.Named, name) || !entry.Left.IsZero() && time.Since(entry.Left) > warnFor {
			continue
		}
		now, err := digestAt(v, name)
		switch {
		case err != nil:
			return finding, err
		case !entry.Left.IsZero():
			if now != nothing && (entry.Before != nil || entry.holds(now)) {
				warnings = append(warnings, entry.whyLeft(name))
			}
		case entry.Before != nil && entry.holds(now):
			finding.Also(f.takeBack(name, entry.Before))
		default:
			entry.Left = time.Now()
			finding.Also(engine.Finding{
				Changes: []host.Change{{Summary: "stop managing " + name + ", and leave it as it is", Initial: true}},
				Apply:   engine.OnMachine(func(_ context.Context, m *host.Machine) error { return f.update(m, name, &entry) }),
			})
		}
	}
	finding.Warning = strings.Join(warnings, "; ")
	return finding, nil
}

func (f Files) takeBack(name string, before *original) engine.Finding {
	change := host.Change{Summary: "put back the earlier " + name}
	if before.Digest == nothing {
		change.Summary = "remove " + name
	}
	reader := unit.Service{Unit: f.Reader, IfStarted: true}
	if f.Reader != "" {
		change.Summary, change.Disruptive = fmt.Sprintf("%s, and restart %s", change.Summary, f.Reader), true
	}
	return engine.Finding{Changes: []host.Change{change}, Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		restore := func() error {
			if err := before.restore(m, name); err != nil {
				return fmt.Errorf("take back %s: %w", name, err)
			}
			if err := f.update(m, name, nil); err != nil {
				return err
			}
			return m.Remove(copyPath(name))
		}
		if f.Reader == "" {
			return restore()
		}
		return reader.RestartAfter(ctx, m, restore)
	})}
}

// update replaces one entry, or with nil removes it.
func (f Files) update(m *host.Machine, name string, entry *File) error {
	entries, err := f.Record.Read(m)
	if err != nil {
		return err
	}
	if delete(entries, name); entry != nil {
		entries[name] = *entry
	}
	return f.Record.Write(m, entries)
}
