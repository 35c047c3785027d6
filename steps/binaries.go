package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/programs"
)

// binaries installs the programs that the machine lacks, and replaces those of another version.
func binaries(e *Env) engine.Step {
	return engine.Step{
		Name: "binaries",
		Input: engine.Hash(e.Spec.Kubernetes.Version, engine.HashOf(e.Versions), e.Profile.Containerd.Version, e.Profile.Containerd.RuncVersion,
			engine.HashOf(e.Spec.Artifacts), engine.HashOf(e.Profile.Proxy)),
		MaxBackoff: 15 * time.Second,
		Timeout:    time.Hour,
		Watch:      func(ctx context.Context, _ func()) { programs.ReadAhead(ctx, e.View) },
		Check:      e.Programs(e.View).Check,
	}
}
