// Package unit keeps a systemd service running with the files that it should have.
package unit

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Service is a unit that should be enabled and running, with the files that it reads at start.
type Service struct {
	Unit  string
	Files []host.File
	// IfStarted is for a unit that something else starts: it is restarted for its files if it
	// has been started, and otherwise only enabled.
	IfStarted bool
}

// restartDue names the file that says the unit must be restarted. It is made before the unit's files
// are written and removed after the restart, so a crash in between can't lose the restart. It is
// under /run because a reboot restarts the unit anyway.
func (s Service) restartDue() string { return path.Join(host.RunDir, "restart", s.Unit) }

// Check finds how the machine differs from s.
func (s Service) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	changes, err := host.Diff(v, s.Files...)
	if err != nil {
		return engine.Finding{}, err
	}
	state, err := v.Unit(ctx, s.Unit)
	if err != nil {
		return engine.Finding{}, err
	}
	switch stale := changesContent(changes) || v.Exists(s.restartDue()); {
	case stale && (state.Started() || state.Job == "start"):
		changes = append(changes, Restart(s.Unit, state))
	case !state.Started() && !s.IfStarted:
		changes = append(changes, host.Change{Summary: "start " + s.Unit})
	}
	if needsEnabling(state) {
		changes = append(changes, host.Change{Summary: "enable " + s.Unit})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(s.apply)}, nil
}

// Restart returns the change of restarting a unit. That disturbs nothing if the unit is stopped, or waits
// to be started again after an exit.
func Restart(name string, state host.UnitState) host.Change {
	change := host.Change{Summary: "restart " + name}
	if state.Started() && !state.Exiting() || state.Job == "start" {
		change.Restarts = strings.TrimSuffix(name, ".service")
	}
	return change
}

// apply makes the machine match s. It restarts the unit only if its files changed.
func (s Service) apply(ctx context.Context, m *host.Machine) error {
	changes, err := host.Diff(m, s.Files...)
	if err != nil {
		return err
	}
	before, err := m.Unit(ctx, s.Unit)
	if err != nil {
		return err
	}
	files := s.Files
	if changesContent(changes) {
		files = append([]host.File{{Path: s.restartDue()}}, files...)
	}
	if err := m.Write(files...); err != nil {
		return err
	}
	// A new unit gets no reload, which would hold up the whole boot: systemd reads the unit when it is first
	// asked for. If that fails, the next apply has nothing to write, and so does reload.
	state, isNew := before, before.Load == "not-found" && !before.Started() && changesContent(changes)
	if !isNew {
		if state, err = m.Unit(ctx, s.Unit); err != nil {
			return err
		}
	}
	stale := m.Exists(s.restartDue())
	if needsEnabling(state) {
		if err := m.Units.Enable(ctx, s.Unit); err != nil {
			return err
		}
	}
	if !isNew && (stale || needsEnabling(state)) {
		if err := m.Units.Reload(ctx); err != nil {
			return err
		}
	}
	switch {
	case stale && state.Started():
		err = m.Units.Restart(ctx, s.Unit)
	case !state.Started() && !s.IfStarted:
		err = m.Units.Start(ctx, s.Unit)
	}
	if err != nil {
		return err
	}
	return m.Remove(s.restartDue())
}

// RestartAfter runs change, which edits something that the unit reads at start, and then applies s
// with a restart. If a crash comes between the two, the unit's next check finds the restart due.
func (s Service) RestartAfter(ctx context.Context, m *host.Machine, change func() error) error {
	if err := m.Write(host.File{Path: s.restartDue()}); err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	return s.apply(ctx, m)
}

// NoteRestart leaves a restart due, which the unit's own check then finds. A unit that has not been
// started needs none.
func NoteRestart(ctx context.Context, m *host.Machine, name string) error {
	state, err := m.Unit(ctx, name)
	if err != nil || !state.Started() {
		return err
	}
	return m.Write(host.File{Path: Service{Unit: name}.restartDue()})
}

// RestartDue reports whether a unit has yet to be restarted for a change to its files.
func RestartDue(v host.View, name string) bool { return v.Exists(Service{Unit: name}.restartDue()) }

func changesContent(changes []host.Change) bool {
	return slices.ContainsFunc(changes, func(c host.Change) bool { return !c.SameContent })
}

func needsEnabling(s host.UnitState) bool { return s.File == "" || s.File == "disabled" }
