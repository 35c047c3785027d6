// Package distro is what the Linux distribution supplies: its packages, its time zones, and the
// identity that it gives a machine.
package distro

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

// packagePattern matches no name that starts with a dash, which the package manager would read as an
// option.
var packagePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.+:=~-]*$`)

// Packages are a profile's OS packages. Those that Kubernetes needs are always added.
type Packages struct {
	Names []string
	// Env is added to the package manager's environment.
	Env []string
}

// Check finds the packages that are not installed.
func (p Packages) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	missing, err := p.missing(ctx, v)
	if err != nil || len(missing) == 0 {
		return engine.Finding{}, err
	}
	install := func(ctx context.Context, m *host.Machine) error { return p.install(ctx, m, missing) }
	return engine.Fix(engine.OnMachine(install), "install %s", strings.Join(missing, ", ")), nil
}

// missing looks for Kubernetes' own packages by their programs. An image that has those programs
// therefore never runs a package manager, unless the spec names packages.
func (p Packages) missing(ctx context.Context, v host.View) ([]string, error) {
	for _, name := range p.Names {
		if !packagePattern.MatchString(name) {
			return nil, fault.Fail("packages: %q is not a package's name", name)
		}
	}
	apt := usesApt(v)
	var missing []string
	for _, need := range []struct{ program, deb, rpm string }{
		{"conntrack", "conntrack", "conntrack-tools"},
		{"ip", "iproute2", "iproute"},
		{"iptables", "iptables", "iptables-nft"},
		{"modprobe", "kmod", "kmod"},
	} {
		switch {
		case artifact.Find(v, need.program) != "":
		case apt:
			missing = append(missing, need.deb)
		default:
			missing = append(missing, need.rpm)
		}
	}
	if len(missing)+len(p.Names) == 0 {
		return nil, nil
	}
	if !apt && artifact.Find(v, "dnf") == "" {
		return nil, fault.Fail("this system has neither apt nor dnf, to install %q", slices.Concat(missing, p.Names)).
			Hint("use Ubuntu, Debian or Amazon Linux 2023")
	}
	find := missingRPMs
	if apt {
		find = missingDebs
	}
	asked, err := find(ctx, v, p.Names)
	return slices.Compact(slices.Sorted(slices.Values(append(missing, asked...)))), err
}

func (p Packages) install(ctx context.Context, m *host.Machine, missing []string) error {
	// The package manager's messages are parsed, so they must be in English.
	env := append([]string{"LC_ALL=C"}, p.Env...)
	if usesApt(m) {
		return installDebs(ctx, m, missing, env)
	}
	return installRPMs(ctx, m, missing, env)
}

func usesApt(v host.View) bool { return artifact.Find(v, "apt-get") != "" }
