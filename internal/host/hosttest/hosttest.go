// Package hosttest gives tests a machine with real files under a temporary root, and stand-ins
// for its programs and systemd.
package hosttest

import (
	"context"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Host is a machine for one test.
type Host struct {
	*host.Machine
	t testing.TB

	mu       sync.Mutex
	programs map[string]Program
	units    map[string]host.UnitState
	runs     map[string]host.UnitRun
	broken   map[string]error
	calls    []string
}

// Program stands in for a program.
type Program func(c host.Command) (stdout string, err error)

// New returns a machine with no files, programs or running units.
func New(t testing.TB) *Host {
	h := &Host{t: t, programs: map[string]Program{}, units: map[string]host.UnitState{}, runs: map[string]host.UnitRun{}, broken: map[string]error{}}
	h.Machine = host.New(t.TempDir(), h.run, units{h})
	return h
}

// Put writes a file.
func (h *Host) Put(name, content string) {
	h.t.Helper()
	if err := h.Write(host.File{Path: name, Data: []byte(content)}); err != nil {
		h.t.Fatal(err)
	}
}

// Get reads a file that must exist.
func (h *Host) Get(name string) string {
	h.t.Helper()
	data, err := h.ReadFile(name)
	if err != nil {
		h.t.Fatal(err)
	}
	return string(data)
}

// Handle installs a program. Any other is "not found".
func (h *Host) Handle(name string, p Program) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.programs[name] = p
}

// SetUnit sets what systemd says of a unit. Any other is loaded, inactive and disabled.
func (h *Host) SetUnit(name string, state host.UnitState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.units[name] = state
}

// SetRun sets what systemd says of a service's present run. Any other began long ago.
func (h *Host) SetRun(name string, run host.UnitRun) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.runs[name] = run
}

// Break makes a call to systemd, such as "restart kubelet.service", fail. A nil error mends it.
func (h *Host) Break(call string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broken[call] = err
}

// Calls returns, in order, the commands run and the changes asked of systemd ("reload",
// "start kubelet.service") since it was last called.
func (h *Host) Calls() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := slices.Clone(h.calls)
	h.calls = nil
	return calls
}

func (h *Host) run(_ context.Context, c host.Command) ([]byte, error) {
	h.mu.Lock()
	h.calls = append(h.calls, c.String())
	program := h.programs[c.Name]
	h.mu.Unlock()
	if program == nil {
		return nil, &host.CommandError{Program: c.Name, ExitCode: -1, Err: exec.ErrNotFound}
	}
	stdout, err := program(c)
	if err != nil {
		return []byte(stdout), &host.CommandError{Program: c.Name, ExitCode: 1, Err: err}
	}
	return []byte(stdout), nil
}

type units struct{ *Host }

func (u units) state(name string) host.UnitState {
	if state, ok := u.units[name]; ok {
		return state
	}
	return host.UnitState{Load: "loaded", Active: "inactive", Sub: "dead", File: "disabled"}
}

func (u units) State(_ context.Context, name string) (host.UnitState, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.state(name), nil
}

func (u units) LastRun(_ context.Context, name string) (host.UnitRun, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.runs[name], nil
}

func (u units) change(verb, name string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	call, state := verb, u.state(name)
	if name != "" {
		call += " " + name
	}
	u.calls = append(u.calls, call)
	if err := u.broken[call]; err != nil {
		return err
	}
	switch verb {
	case "start", "restart":
		state.Active, state.Sub = "active", "running"
	case "stop":
		state.Active, state.Sub = "inactive", "dead"
	case "enable":
		state.File = "enabled"
	}
	u.units[name] = state
	return nil
}

func (u units) Reload(context.Context) error                 { return u.change("reload", "") }
func (u units) Enable(_ context.Context, name string) error  { return u.change("enable", name) }
func (u units) Start(_ context.Context, name string) error   { return u.change("start", name) }
func (u units) Stop(_ context.Context, name string) error    { return u.change("stop", name) }
func (u units) Restart(_ context.Context, name string) error { return u.change("restart", name) }
