// Package install does for a bare program what the deb and the rpm do when they are installed.
package install

import (
	"context"
	"os"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/packaging"
)

// These are the packages' own paths, so a package that comes later replaces both files.
const (
	// Program is where the agent's units look for it.
	Program  = "/usr/bin/agent"
	unitFile = "/usr/lib/systemd/system/" + host.AgentUnit
)

// Agent installs the program at source, and enables its unit. It restarts an agent that is running,
// and reports whether it did. It starts none, since the machine may be about to become an image.
func Agent(ctx context.Context, m *host.Machine, source string) (restarted bool, err error) {
	if err := allowed(ctx, m, source); err != nil {
		return false, err
	}
	// The unit comes first, because it is what tells the next try that the program is nodeboot's.
	if err := m.Write(host.File{Path: unitFile, Data: packaging.Unit}); err != nil {
		return false, err
	}
	if err := m.Copy(source, Program, 0o755); err != nil {
		return false, err
	}
	state, err := m.Unit(ctx, host.AgentUnit)
	if err != nil || state.Load == "masked" {
		return false, err
	}
	if err := m.Units.Enable(ctx, host.AgentUnit); err != nil {
		return false, err
	}
	if err := m.Units.Reload(ctx); err != nil || !state.Started() {
		return false, err
	}
	return true, m.Units.Restart(ctx, host.AgentUnit)
}

// allowed refuses to replace a file that belongs to a package, or to some other program named agent.
func allowed(ctx context.Context, v host.View, source string) error {
	if !v.Exists("/run/systemd/system") {
		return fault.Fail("systemd has not booted this machine").Hint("run this on the instance that is to become a node or an image")
	}
	if !v.Exists(Program) {
		return nil
	}
	for _, owner := range [][]string{{"dpkg-query", "--search", Program}, {"rpm", "--query", "--file", Program}} {
		if _, err := v.Query(ctx, owner[0], owner[1:]...); err == nil {
			return fault.Fail("%s belongs to a package", Program).Hint("upgrade that package, or remove it first")
		}
	}
	if v.Exists(unitFile) || v.Exists("/etc/systemd/system/"+host.AgentUnit) || sameFile(v, source, Program) {
		return nil
	}
	return fault.Fail("%s exists and has no %s, so it may be another program", Program, host.AgentUnit).Hint("move it away, and run this again")
}

func sameFile(v host.View, a, b string) bool {
	first, errFirst := v.Stat(a)
	second, errSecond := v.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
