// Package distro is what the Linux distribution supplies: its packages, its time zones, and the
// identity that it gives a machine.
package distro

import (
	"context"
	"regexp"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

// packagePattern can't match an option.
var packagePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.+:=~-]*$`)

// Packages are a profile's OS packages. Those that Kubernetes needs are implied.
type Packages struct {
	Names []string
	// Env is added to the package manager's environment.
	Env []string
}

// Missing returns the packages to install. The implied ones are known by their programs, so an
// image that has those, with no packages in the spec, never runs a package manager.
func (p Packages) Missing(ctx context.Context, v host.View) ([]string, error) {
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

// Install installs what is missing.
func (p Packages) Install(ctx context.Context, m *host.Machine) error {
	missing, err := p.Missing(ctx, m)
	if err != nil || len(missing) == 0 {
		return err
	}
	// The messages are read below, so they must be in English.
	env := append([]string{"LC_ALL=C"}, p.Env...)
	if usesApt(m) {
		return installDebs(ctx, m, missing, env)
	}
	return installRPMs(ctx, m, missing, env)
}

func usesApt(v host.View) bool { return artifact.Find(v, "apt-get") != "" }
