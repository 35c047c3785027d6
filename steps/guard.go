package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// guard keeps the kubelet from starting on a copy of this disk, or without etcd's data.
func guard(e *Env) engine.Step {
	if e.Adopted {
		return idleStep("guard", "left alone on an adopted node")
	}
	return engine.Step{
		Name:  "guard",
		Check: func(_ context.Context, v host.View) (engine.Finding, error) { return engine.Files(v, state.Guard()) },
	}
}
