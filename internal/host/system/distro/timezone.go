package distro

import (
	"context"
	"io/fs"
	"strings"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/undo"
)

const (
	zoneDir   = "/usr/share/zoneinfo/"
	localtime = "/etc/localtime"
)

// Timezone is an IANA time zone. The empty one leaves the machine's alone.
type Timezone string

// Check finds how the machine differs from z.
func (z Timezone) Check(_ context.Context, v host.View) (engine.Finding, error) {
	if z == "" {
		return engine.Finding{}, nil
	}
	changes, err := host.Diff(v, z.files(v)...)
	// The link may be relative, as timedatectl makes it.
	if target, _ := v.Readlink(localtime); !strings.HasSuffix(target, zoneDir+string(z)) {
		changes = append(changes, host.Change{Summary: "set the time zone to " + string(z)})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(z.apply), Note: string(z)}, err
}

// Undoable returns what z writes, so that the machine's earlier zone can be put back.
func (z Timezone) Undoable(v host.View) undo.Files {
	files := undo.Files{Record: "timezone"}
	if z != "" {
		files.Wanted, files.Links = z.files(v), map[string]string{localtime: zoneDir + string(z)}
	}
	return files
}

// apply sets the time zone.
func (z Timezone) apply(_ context.Context, m *host.Machine) error {
	name := string(z)
	if info, err := m.Stat(zoneDir + name); err != nil || info.IsDir() || !fs.ValidPath(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fault.Fail("this machine has no time zone %q", name).Hint("correct timezone in the spec, or add tzdata to packages")
	}
	if err := m.Symlink(".."+zoneDir+name, localtime); err != nil {
		return err
	}
	return m.Write(z.files(m)...)
}

// files returns /etc/timezone, where Debian also records the zone, if the machine has that file.
func (z Timezone) files(v host.View) []host.File {
	if !v.Exists("/etc/timezone") {
		return nil
	}
	return []host.File{{Path: "/etc/timezone", Data: []byte(z + "\n")}}
}
