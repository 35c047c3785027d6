package distro

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

var lockPattern = regexp.MustCompile(`Could not get lock (\S+?)\.?(?: It is held by (process \d+(?: \([^)]*\))?)|\s|$)`)

func missingDebs(ctx context.Context, v host.View, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	output, err := v.Query(ctx, "dpkg-query", "--show", `--showformat=${db:Status-Status}\t${Package}\t${Architecture}\t${Version}\t${Provides}\n`)
	if err != nil {
		return nil, err
	}
	// Every way in which apt lets one name a package that is installed.
	installed := map[string]bool{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(fields) != 5 || fields[0] != "installed" {
			continue
		}
		for _, name := range []string{fields[1], fields[1] + ":" + fields[2]} {
			installed[name], installed[name+"="+fields[3]] = true, true
		}
		for provided := range strings.SplitSeq(fields[4], ", ") {
			name, _, _ := strings.Cut(provided, " ")
			installed[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return installed[name] }), nil
}

func installDebs(ctx context.Context, m *host.Machine, names, env []string) error {
	// By default, Ubuntu's needrestart restarts services after an install, the network's too.
	env = append(env, "DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_SUSPEND=1")
	run := func(name string, args ...string) error {
		_, err := m.RunCommand(ctx, host.Command{Name: name, Args: args, Env: env})
		return err
	}
	// One dead repository fails the update, and may have nothing to do with these packages.
	updating := run("apt-get", "update", "--quiet", "--error-on=any")
	// With --no-remove, a name that ends in "-", or a conflict, can't uninstall a package.
	install := append([]string{"install", "--quiet", "--yes", "--no-remove", "--no-install-recommends", "--option=Dpkg::Options::=--force-confold"}, names...)
	if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "=") }) {
		install = append(install, "--allow-downgrades") // a rollout may go back to an earlier pin
	}
	err := run("apt-get", install...)
	if err != nil && strings.Contains(err.Error(), "dpkg was interrupted") {
		if err = run("dpkg", "--configure", "--pending", "--force-confold"); err == nil {
			err = run("apt-get", install...)
		}
	}
	if err == nil {
		return nil
	}
	for _, failure := range []error{err, updating} {
		if failure == nil {
			continue
		}
		if lock := lockPattern.FindStringSubmatch(failure.Error()); lock != nil {
			holder := lock[2]
			if holder == "" {
				holder = "another package manager"
			}
			return fault.Wait("%s to release %s", holder, lock[1]).Hint("unattended upgrades can take minutes; a baked image never waits for them")
		}
	}
	if updating != nil {
		return fault.Wait("%w", updating).Hint("check that this node reaches its package repositories, or set proxy")
	}
	if regexp.MustCompile(`Unable to locate package|has no installation candidate|was not found`).MatchString(err.Error()) {
		return fault.Fail("%w", err).Hint("correct packages in the spec")
	}
	return err
}
