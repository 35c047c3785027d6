// Package kernel sets what Kubernetes needs of Linux, now and for later boots: modules, sysctls,
// no swap, and a disciplined clock.
package kernel

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const header = "# Written by nodeboot. Change it through the cluster's spec.\n"

var modulePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*$`)

// Modules are a profile's kernel modules. Those that Kubernetes needs are always added.
type Modules []string

// All returns the profile's modules, after those that Kubernetes needs.
func (mods Modules) All() []string {
	names := []string{"overlay", "br_netfilter"}
	for _, name := range mods {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// File returns the file that loads them at boot.
func (mods Modules) File() (host.File, error) {
	for _, name := range mods {
		if !modulePattern.MatchString(name) {
			return host.File{}, fault.Fail("modules: %q is not a module's name", name)
		}
	}
	return host.File{Path: "/etc/modules-load.d/nodeboot.conf", Data: []byte(header + strings.Join(mods.All(), "\n") + "\n")}, nil
}

// Check finds how the machine differs from mods.
func (mods Modules) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	file, err := mods.File()
	if err != nil {
		return engine.Finding{}, err
	}
	changes, err := host.Diff(v, file)
	for _, name := range mods.All() {
		if !loaded(ctx, v, name) {
			changes = append(changes, host.Change{Summary: "load module " + name})
		}
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(mods.apply)}, err
}

// apply loads the modules. The file comes last, so that it never names a module that doesn't load.
func (mods Modules) apply(ctx context.Context, m *host.Machine) error {
	file, err := mods.File()
	if err != nil {
		return err
	}
	for _, name := range mods.All() {
		if loaded(ctx, m, name) {
			continue
		}
		if _, err := m.Run(ctx, "modprobe", name); err != nil {
			return fault.Fail("load module %s: %w", name, err).Hint("correct modules in the spec, or add the package that has it to packages")
		}
	}
	return m.Write(file)
}

// loaded reports whether the kernel has a module's code, be it loaded or built in.
func loaded(ctx context.Context, v host.View, name string) bool {
	if v.Exists("/sys/module/" + strings.ReplaceAll(name, "-", "_")) {
		return true
	}
	// A built-in module is in /sys/module only if it takes parameters.
	switch name {
	case "br_netfilter":
		return v.Exists("/proc/sys/net/bridge/bridge-nf-call-iptables")
	case "overlay":
		filesystems, _ := v.ReadFile("/proc/filesystems")
		return bytes.Contains(filesystems, []byte("\toverlay\n"))
	}
	// modprobe knows the aliases and the built-in modules, and prints what it would still load.
	pending, err := v.Query(ctx, "modprobe", "--dry-run", "--verbose", name)
	return err == nil && len(bytes.TrimSpace(pending)) == 0
}
