// Package host is the machine: its files under a root directory, its programs and its systemd.
//
// A check gets a View, which can't write. An action that changes the machine gets the Machine.
package host

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
)

// The agent's own directories.
const (
	// StateDir holds what must outlive a reboot.
	StateDir = "/var/lib/nodeboot"
	// RunDir holds what a reboot must clear.
	RunDir = "/run/nodeboot"
)

// AgentUnit is the daemon's systemd unit.
const AgentUnit = "nodeboot.service"

// View is the machine as a check sees it. Names are absolute paths as the node sees them.
type View interface {
	// Path places a name under the root, for libraries that open files and sockets themselves.
	Path(name string) string
	ReadFile(name string) ([]byte, error)
	ReadDir(name string) ([]fs.DirEntry, error)
	Readlink(name string) (string, error)
	Stat(name string) (fs.FileInfo, error)
	// Exists reports whether anything may be there. An error other than "not found" counts as
	// yes, because callers start afresh when a file is absent.
	Exists(name string) bool
	// Query runs a program that changes nothing, and returns its standard output.
	Query(ctx context.Context, name string, args ...string) ([]byte, error)
	Unit(ctx context.Context, name string) (UnitState, error)
	UnitRun(ctx context.Context, name string) (UnitRun, error)
}

// Machine is a View that can also be changed.
type Machine struct {
	view
	// Units is the machine's systemd.
	Units Units
}

// New returns the machine whose files lie under root.
func New(root string, runner Runner, units Units) *Machine {
	return &Machine{view: view{root: root, runner: runner, units: units}, Units: units}
}

// Local returns the machine that this process runs on.
func Local() *Machine { return New("/", Exec, &Systemd{}) }

// View returns the read-only side of m, which no type assertion turns back into m.
func (m *Machine) View() View { return m.view }

// Run runs a program and returns its standard output.
func (m *Machine) Run(ctx context.Context, name string, args ...string) ([]byte, error) {
	return m.runner(ctx, Command{Name: name, Args: args})
}

// RunCommand is Run for a program that needs input or environment.
func (m *Machine) RunCommand(ctx context.Context, c Command) ([]byte, error) {
	return m.runner(ctx, c)
}

type view struct {
	root   string
	runner Runner
	units  Units
}

func (v view) Path(name string) string {
	// Cleaning from "/" first keeps ".." from climbing out of the root.
	return filepath.Join(v.root, filepath.Clean("/"+name))
}

func (v view) ReadFile(name string) ([]byte, error)       { return os.ReadFile(v.Path(name)) }
func (v view) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(v.Path(name)) }
func (v view) Readlink(name string) (string, error)       { return os.Readlink(v.Path(name)) }
func (v view) Stat(name string) (fs.FileInfo, error)      { return os.Stat(v.Path(name)) }

func (v view) Exists(name string) bool {
	_, err := os.Lstat(v.Path(name))
	return !os.IsNotExist(err)
}

func (v view) Query(ctx context.Context, name string, args ...string) ([]byte, error) {
	return v.runner(ctx, Command{Name: name, Args: args})
}

func (v view) Unit(ctx context.Context, name string) (UnitState, error) {
	return v.units.State(ctx, name)
}

func (v view) UnitRun(ctx context.Context, name string) (UnitRun, error) {
	return v.units.LastRun(ctx, name)
}
