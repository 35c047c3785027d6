package undo

import (
	"context"
	"fmt"
	"maps"
	"os"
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

// leaver is a recorded file that the spec no longer names.
type leaver struct {
	File
	name string
	// now is the digest of what is there.
	now string
	// back is what is to take its place, or nil if it stays.
	back *original
}

func (l leaver) removed() bool { return l.back != nil && l.back.Digest == nothing }

// checkLeaving finds what to do about each recorded file that the spec no longer names.
func (f Files) checkLeaving(v host.View, entries map[string]File, wanted map[string]string) (engine.Finding, error) {
	var finding engine.Finding
	var leavers []leaver
	recorded := slices.Sorted(maps.Keys(entries))
	for _, name := range recorded {
		entry := entries[name]
		if _, ok := wanted[name]; ok || slices.Contains(f.Named, name) || !entry.Left.IsZero() && time.Since(entry.Left) > warnFor {
			continue
		}
		now, err := digestAt(v, name)
		if err != nil {
			return finding, err
		}
		leavers = append(leavers, leaver{entry, name, now, f.replacement(v, name, entry, now)})
	}
	if len(leavers) == 0 {
		return finding, nil
	}
	usedBy, err := f.Users.find(v, recorded, leavers)
	if err != nil {
		return finding, err
	}
	var warnings []string
	for _, l := range leavers {
		switch {
		case usedBy[l.name] != "" && l.now != nothing:
			warnings = append(warnings, fmt.Sprintf("%s has left the spec, and stays because %s still names it", l.name, usedBy[l.name]))
		case l.back != nil:
			finding.Also(f.takeBack(v, l.name, l.back))
		case l.Left.IsZero():
			l.Left = time.Now()
			finding.Also(engine.Finding{
				Changes: []host.Change{{Summary: "stop managing " + l.name + ", and leave it as it is", Initial: true}},
				Apply:   engine.OnMachine(func(_ context.Context, m *host.Machine) error { return f.update(m, l.name, &l.File) }),
			})
		default:
			if warning := f.warning(l); warning != "" {
				warnings = append(warnings, warning)
			}
		}
	}
	finding.Warning = strings.Join(warnings, "; ")
	return finding, nil
}

// replacement returns what is to take the place of a file that has left the spec, or nil if it stays.
func (f Files) replacement(v host.View, name string, entry File, now string) *original {
	switch secret := host.HoldsSecret(v, name); {
	case !entry.Left.IsZero(), !entry.holds(now):
		return nil
	case secret && entry.Before == nil: // no distribution ships the value of an SSM parameter
		return &original{Digest: nothing}
	case !secret && f.mayBeOldCredential(v, name, entry.Before):
		return nil
	}
	return entry.Before
}

// mayBeOldCredential reports whether a replaced file may be a key or a token of an earlier spec.
// A release that kept no record may have written it, unless it belonged to another user.
func (f Files) mayBeOldCredential(v host.View, name string, before *original) bool {
	if !f.Unmarked || !before.isFile() || before.UID != os.Geteuid() {
		return false
	}
	info, err := v.Stat(name)
	return err != nil || info.Mode()&before.Mode&0o004 == 0 || host.HoldsSecret(v, name)
}

// warning says what is still to be known about a file that the agent no longer manages, if anything.
func (f Files) warning(l leaver) string {
	switch {
	case l.now == nothing:
		return ""
	case l.now == l.Restored:
		return l.name + " has left the spec, and the file that it replaced is back; remove that by hand if it holds an old key or token"
	case l.Before == nil && l.holds(l.now):
		return l.name + " has left the spec, and stays because it may not be the agent's own; change or remove it by hand if it is"
	case l.Before == nil:
		return ""
	case l.Before.isFile() && slices.Contains(l.Written, l.now):
		return fmt.Sprintf("%s has left the spec, and stays because the file that it replaced may hold an old key or token; remove it by hand, or put back %s",
			l.name, f.Record.copyPath(l.name))
	case l.holds(l.now):
		return ""
	}
	return l.name + " has left the spec, and stays because it was changed after the agent wrote it"
}

func (f Files) takeBack(v host.View, name string, before *original) engine.Finding {
	change := host.Change{Summary: "put back the earlier " + name}
	if before.Digest == nothing {
		change.Summary = "remove " + name
	}
	var remaining *File
	if f.mayBeOldCredential(v, name, before) {
		remaining = &File{Left: time.Now(), Restored: before.Digest}
	}
	reader := unit.Service{Unit: f.Reader, IfStarted: true}
	if f.Reader != "" {
		change.Summary, change.Restarts = fmt.Sprintf("%s, and restart %s", change.Summary, f.Reader), strings.TrimSuffix(f.Reader, ".service")
	}
	return engine.Finding{Changes: []host.Change{change}, Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		restore := func() error {
			if err := before.restore(m, name, f.Record.copyPath(name)); err != nil {
				return fmt.Errorf("take back %s: %w", name, err)
			}
			if err := f.update(m, name, remaining); err != nil {
				return err
			}
			return m.Remove(f.Record.copyPath(name))
		}
		if f.Reader == "" {
			return restore()
		}
		return reader.RestartAfter(ctx, m, restore)
	})}
}
