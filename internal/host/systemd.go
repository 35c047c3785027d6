package host

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// UnitState is what systemd says of a unit.
type UnitState struct {
	Load   string // loaded, not-found, masked, ...
	Active string // active, activating, inactive, failed, ...
	Sub    string // running, auto-restart, ...
	File   string // enabled, disabled, static, masked, ...
	Job    string // start, stop, restart, ...; empty while systemd has no job for the unit
}

// Running reports whether the unit is up now.
func (s UnitState) Running() bool { return s.Active == "active" }

// Started reports whether systemd is running the unit or trying to.
func (s UnitState) Started() bool {
	return s.Running() || s.Active == "activating" || s.Active == "reloading"
}

// Exiting reports whether the unit has exited, and waits to be started again.
func (s UnitState) Exiting() bool { return strings.HasPrefix(s.Sub, "auto-restart") }

// UnitRun is a service's present run.
type UnitRun struct {
	// Since is when it became active.
	Since time.Time
	// Restarts counts the times that systemd has started it again after it exited by itself.
	Restarts uint32
}

// Units is systemd. Start, Stop and Restart return when the job is over.
type Units interface {
	State(ctx context.Context, unit string) (UnitState, error)
	LastRun(ctx context.Context, unit string) (UnitRun, error)
	// Reload has systemd read its unit files again.
	Reload(ctx context.Context) error
	Enable(ctx context.Context, unit string) error
	Start(ctx context.Context, unit string) error
	Stop(ctx context.Context, unit string) error
	Restart(ctx context.Context, unit string) error
}

// Systemd is the real Units, over D-Bus. Its zero value connects when first used.
type Systemd struct {
	mu   sync.Mutex
	conn *dbus.Conn
}

// do runs one call, connecting anew if systemd or the bus has restarted since the last.
func (s *Systemd) do(ctx context.Context, what string, call func(*dbus.Conn) error) error {
	conn, err := s.connect(ctx)
	if err == nil {
		err = call(conn)
	}
	if err != nil {
		return fmt.Errorf("systemd: %s: %w", what, err)
	}
	return nil
}

func (s *Systemd) connect(ctx context.Context) (*dbus.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	if s.conn != nil {
		s.conn.Close()
	}
	var err error
	// The connection closes with its context, and must outlive this call.
	s.conn, err = dbus.NewWithContext(context.WithoutCancel(ctx))
	return s.conn, err
}

// State implements Units.
func (s *Systemd) State(ctx context.Context, unit string) (state UnitState, err error) {
	err = s.do(ctx, "look at "+unit, func(c *dbus.Conn) error {
		// Asking for all of a unit's properties costs far more, and this runs every few seconds.
		units, err := c.ListUnitsByNamesContext(ctx, []string{unit})
		if err != nil {
			return err
		}
		if len(units) != 1 {
			return errors.New("that is not a unit's name")
		}
		file, err := c.GetUnitPropertyContext(ctx, unit, "UnitFileState")
		if err != nil {
			return err
		}
		state = UnitState{Load: units[0].LoadState, Active: units[0].ActiveState, Sub: units[0].SubState, Job: units[0].JobType}
		return file.Value.Store(&state.File)
	})
	return state, err
}

// LastRun implements Units.
func (s *Systemd) LastRun(ctx context.Context, unit string) (run UnitRun, err error) {
	err = s.do(ctx, "look at "+unit, func(c *dbus.Conn) error {
		since, err := c.GetUnitPropertyContext(ctx, unit, "ActiveEnterTimestamp")
		if err != nil {
			return err
		}
		restarts, err := c.GetServicePropertyContext(ctx, unit, "NRestarts")
		if err != nil {
			return err
		}
		var micros uint64
		err = errors.Join(since.Value.Store(&micros), restarts.Value.Store(&run.Restarts))
		run.Since = time.UnixMicro(int64(micros))
		return err
	})
	return run, err
}

// Reload implements Units.
func (s *Systemd) Reload(ctx context.Context) error {
	return s.do(ctx, "reload", func(c *dbus.Conn) error { return c.ReloadContext(ctx) })
}

// Enable implements Units.
func (s *Systemd) Enable(ctx context.Context, unit string) error {
	return s.do(ctx, "enable "+unit, func(c *dbus.Conn) error {
		_, _, err := c.EnableUnitFilesContext(ctx, []string{unit}, false, true)
		return err
	})
}

// Start implements Units.
func (s *Systemd) Start(ctx context.Context, unit string) error {
	return s.job(ctx, "start", unit, (*dbus.Conn).StartUnitContext)
}

// Stop implements Units.
func (s *Systemd) Stop(ctx context.Context, unit string) error {
	return s.job(ctx, "stop", unit, (*dbus.Conn).StopUnitContext)
}

// Restart implements Units.
func (s *Systemd) Restart(ctx context.Context, unit string) error {
	// systemd keeps its count of restarts if the unit is waiting for one, and the new run would be judged by that.
	// The call fails for a unit that isn't loaded, which has no count.
	_ = s.do(ctx, "reset "+unit, func(c *dbus.Conn) error { return c.ResetFailedUnitContext(ctx, unit) })
	return s.job(ctx, "restart", unit, (*dbus.Conn).RestartUnitContext)
}

type enqueue func(c *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

func (s *Systemd) job(ctx context.Context, verb, unit string, queue enqueue) error {
	return s.do(ctx, verb+" "+unit, func(c *dbus.Conn) error {
		over := make(chan string, 1)
		if _, err := queue(c, ctx, unit, "replace", over); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case result := <-over:
			if result != "done" {
				return fault.Wait("the job ended as %q", result).Hint("see why: journalctl -u %s -n 30", unit)
			}
			return nil
		}
	})
}
