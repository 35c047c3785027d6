package steps

import (
	"context"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
)

// packages installs the OS packages that Kubernetes needs and the profile asks for. One of the
// profile's files may be what adds their repository.
func packages(n *Node) engine.Step {
	wanted := distro.Packages{Names: n.Profile.Packages, Env: n.Proxy().Env()}
	return engine.Step{
		Name:     "packages",
		Needs:    []string{"files"},
		Input:    engine.Hash(wanted.Names...),
		Patience: 10 * time.Second,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			missing, err := wanted.Missing(ctx, v)
			if err != nil || len(missing) == 0 {
				return engine.Finding{}, err
			}
			return engine.Differs("install %s", strings.Join(missing, ", ")), nil
		},
		Apply: wanted.Install,
	}
}
