package distro

import (
	"context"
	"errors"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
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

// installRPMs needn't handle a held lock as installDebs does, because dnf waits for its lock by
// itself.
func installRPMs(ctx context.Context, m *host.Machine, names, env []string) error {
	args := append([]string{"install", "--assumeyes", "--setopt=install_weak_deps=False"}, names...)
	_, err := m.RunCommand(ctx, host.Command{Name: "dnf", Args: args, Env: env})
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "Unable to find a match") && !strings.Contains(err.Error(), "Failed to download"):
		return fault.Fail("%w", err).Hint("correct packages in the spec")
	default:
		return fault.Wait("%w", err).Hint("check that this node reaches its package repositories, or set proxy")
	}
}
