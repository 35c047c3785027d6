package undo

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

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
	// Users keep a file in place for as long as they name it. Optional.
	Users Users
	// Sibling is the record of another step, from which a path may move to this one. Optional.
	Sibling Record[File]
	// Unmarked says that nothing in these files shows who wrote them. A replaced file may then be
	// one that an earlier release wrote for an earlier spec.
	Unmarked bool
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
	// Restored is the digest of a file that was put back at Left, and that may hold an old credential.
	Restored string `json:"restored,omitempty"`
}

func (f File) holds(digest string) bool {
	return slices.Contains(f.Written, digest) || f.Before != nil && f.Before.Digest == digest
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
	if err := f.takeFromSibling(m, entries, wanted); err != nil {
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
				if entry.Before, err = save(m, name, now, f.Record.copyPath(name)); err != nil {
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

// takeFromSibling moves the sibling's entries for wanted paths into entries, and stores both records.
// Otherwise the file that the sibling wrote would be saved as the original.
func (f Files) takeFromSibling(m *host.Machine, entries map[string]File, wanted map[string]string) error {
	if f.Sibling == "" {
		return nil
	}
	theirs, err := f.Sibling.Read(m)
	if err != nil {
		return err
	}
	for name, entry := range theirs {
		if _, ok := wanted[name]; !ok {
			continue
		}
		if entry.Before.isFile() {
			data, err := m.ReadFile(f.Sibling.copyPath(name))
			if err != nil {
				return err
			}
			if err := m.WriteFrom(f.Record.copyPath(name), 0o600, bytes.NewReader(data)); err != nil {
				return err
			}
		}
		entries[name] = entry
		if err := f.Record.Write(m, entries); err != nil {
			return err
		}
		if err := (Files{Record: f.Sibling}).update(m, name, nil); err != nil {
			return err
		}
		if err := m.Remove(f.Sibling.copyPath(name)); err != nil {
			return err
		}
	}
	return nil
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
