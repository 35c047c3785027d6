package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

const (
	source = "/root/go/bin/agent"
	booted = "/run/systemd/system/any.service"
)

func machineWith(t *testing.T, files ...string) *hosttest.Host {
	h := hosttest.New(t)
	h.Put(source, "new")
	for _, name := range files {
		h.Put(name, "old")
	}
	return h
}

func TestInstallDoesWhatThePackageDoes(t *testing.T) {
	const enable, restart = "enable nodeboot.service", "restart nodeboot.service"
	stopped := host.UnitState{Load: "not-found", Active: "inactive"}
	running := host.UnitState{Load: "loaded", Active: "active", File: "enabled"}
	for _, c := range []struct {
		name, from string
		files      []string
		unit       host.UnitState
		want       []string
	}{
		{"a new machine", source, nil, stopped, []string{enable, "reload"}},
		{"the program is in its place already", Program, []string{Program}, stopped, []string{enable, "reload"}},
		{"an upgrade", source, []string{Program, unitFile}, running, []string{enable, "reload", restart}},
		{"a unit that was copied by hand", source, []string{Program, "/etc/systemd/system/nodeboot.service"}, running, []string{enable, "reload", restart}},
		{"a masked unit", source, nil, host.UnitState{Load: "masked", File: "masked"}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := machineWith(t, append(c.files, booted)...)
			h.SetUnit(host.AgentUnit, c.unit)
			program := h.Get(c.from)
			restarted, err := Agent(t.Context(), h.Machine, c.from)
			calls := slices.DeleteFunc(h.Calls(), func(call string) bool { return strings.HasSuffix(call, Program) })
			if err != nil || !slices.Equal(calls, c.want) || restarted != slices.Contains(c.want, restart) {
				t.Fatalf("asked systemd for %q, want %q; restarted %t: %v", calls, c.want, restarted, err)
			}
			if info, err := h.Stat(Program); err != nil || info.Mode() != 0o755 || h.Get(Program) != program {
				t.Errorf("the program is %v: %v", info, err)
			}
			if unit := h.Get(unitFile); !strings.Contains(unit, "\nExecStart="+Program+" run\n") {
				t.Errorf("the unit is:\n%s", unit)
			}
		})
	}
}

func TestRefusedInstallChangesNothing(t *testing.T) {
	for _, c := range []struct {
		name, owner, want string
		files             []string
	}{
		{"no systemd", "", "systemd has not booted", []string{Program, unitFile}},
		{"the deb", "dpkg-query", "belongs to a package", []string{booted, Program, unitFile}},
		{"the rpm", "rpm", "belongs to a package", []string{booted, Program, unitFile}},
		{"another program", "", "may be another program", []string{booted, Program}},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := machineWith(t, c.files...)
			h.Handle(c.owner, func(host.Command) (string, error) { return "nodeboot", nil })
			if _, err := Agent(t.Context(), h.Machine, source); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if h.Get(Program) != "old" || h.Exists(unitFile) && h.Get(unitFile) != "old" {
				t.Error("a file was written")
			}
		})
	}
}
