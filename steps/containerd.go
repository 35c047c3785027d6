package steps

import (
	"cmp"
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
)

// containerRuntime configures and starts containerd, and is done when it answers over CRI.
func containerRuntime(e *Env) engine.Step {
	templates, templatesErr := containerd.Templates(e.Profile.Node)
	files := e.withSecrets(templates)
	return engine.Step{
		Name:       "containerd",
		Needs:      append(e.untilJoined("modules"), "binaries"),
		Input:      engine.Hash(engine.HashOf(e.Profile.Containerd), e.Spec.Kubernetes.ImageRepository),
		MaxBackoff: 500 * time.Millisecond,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			settings, err := e.InstalledContainerd(ctx, v)
			switch err = cmp.Or(err, templatesErr); {
			case err == nil:
				return settings.Check(ctx, v, files)
			case e.Adopted: // its owner may have set up a runtime that the agent doesn't support
				return engine.Finding{Warning: err.Error()}, nil
			}
			return engine.Finding{}, err
		},
	}
}
