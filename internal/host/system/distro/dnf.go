package distro

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

var (
	// dnf waits for another dnf by itself, but not for rpm.
	rpmLockPattern     = regexp.MustCompile(`can't create transaction lock on (\S+) \(Resource temporarily unavailable`)
	dnfDownloadPattern = regexp.MustCompile(`Failed to download|Cannot download|Error downloading|Ignoring repositories`)
)

func missingRPMs(ctx context.Context, v host.View, names []string) (missing []string, err error) {
	for _, name := range names {
		// The first form knows NAME-VERSION, and the second knows curl-minimal for curl.
		_, err := v.Query(ctx, "rpm", "--query", name)
		if err != nil {
			_, err = v.Query(ctx, "rpm", "--query", "--whatprovides", name)
		}
		if failure, ok := errors.AsType[*host.CommandError](err); ok && failure.ExitCode == 1 {
			missing = append(missing, name)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func installRPMs(ctx context.Context, m *host.Machine, names, env []string) error {
	// Without --refresh, dnf trusts its lists for two days, and a package that is newer counts as misspelt.
	args := append([]string{"install", "--assumeyes", "--refresh", "--setopt=install_weak_deps=False"}, names...)
	_, err := m.RunCommand(ctx, host.Command{Name: "dnf", Args: args, Env: env})
	if err == nil {
		return nil
	}
	switch lock := rpmLockPattern.FindStringSubmatch(err.Error()); {
	case lock != nil:
		return fault.Wait("another package manager to release %s", lock[1]).Hint("the SSM agent updates itself at boot; a baked image never waits for it")
	case dnfDownloadPattern.MatchString(err.Error()):
		return fault.Wait("%w", err).Hint("check that this node reaches its package repositories, or set proxy")
	case strings.Contains(err.Error(), "Unable to find a match"):
		return fault.Fail("%w", err).Hint("correct packages in the spec")
	}
	return err
}
