package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/programs"
)

// binaries installs the programs that the machine lacks.
func binaries(e *Env) engine.Step {
	return engine.Step{
		Name:       "binaries",
		Input:      engine.Hash(e.Spec.Kubernetes.Version, engine.HashOf(e.Spec.Artifacts), engine.HashOf(e.Profile.Proxy)),
		MaxBackoff: 15 * time.Second,
		Timeout:    time.Hour,
		Watch:      func(ctx context.Context, _ func()) { programs.ReadAhead(ctx, e.View) },
		Check:      programs.Set{Kubernetes: e.Spec.Kubernetes.Version, Install: e.Artifacts(e.View).Install}.Check,
	}
}
