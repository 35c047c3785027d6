package host

import (
	"context"
	"path"
)

// Service is a unit that should be enabled and running, with the files that it reads at start.
type Service struct {
	Unit  string
	Files []File
	// IfStarted is for a unit that something else starts: it is restarted for its files if it
	// has been started, and otherwise only enabled.
	IfStarted bool
}

// owed names the file that says a restart is due. It is made before the unit's files are written
// and removed after the restart, so a crash in between can't lose the restart. A reboot settles
// the debt by itself, which is why it lies in RunDir.
func (s Service) owed() string { return path.Join(RunDir, "restart", s.Unit) }

// Check lists how the machine differs from s.
func (s Service) Check(ctx context.Context, v View) ([]Change, error) {
	changes, err := Diff(v, s.Files...)
	if err != nil {
		return nil, err
	}
	state, err := v.Unit(ctx, s.Unit)
	if err != nil {
		return nil, err
	}
	switch stale := len(changes) > 0 || v.Exists(s.owed()); {
	case stale && state.Started():
		changes = append(changes, Change{Summary: "restart " + s.Unit, Disruptive: state.Running()})
	case !state.Started() && !s.IfStarted:
		changes = append(changes, Change{Summary: "start " + s.Unit})
	}
	if needsEnabling(state) {
		changes = append(changes, Change{Summary: "enable " + s.Unit})
	}
	return changes, nil
}

// Apply makes the machine match s. It restarts the unit only if its files changed.
func (s Service) Apply(ctx context.Context, m *Machine) error {
	changes, err := Diff(m, s.Files...)
	if err != nil {
		return err
	}
	if len(changes) > 0 {
		if err := m.Write(append([]File{{Path: s.owed()}}, s.Files...)...); err != nil {
			return err
		}
	}
	state, err := m.Unit(ctx, s.Unit)
	if err != nil {
		return err
	}
	stale := m.Exists(s.owed())
	if needsEnabling(state) {
		if err := m.Units.Enable(ctx, s.Unit); err != nil {
			return err
		}
	}
	if stale || needsEnabling(state) {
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
	return m.Remove(s.owed())
}

func needsEnabling(s UnitState) bool { return s.File == "" || s.File == "disabled" }
