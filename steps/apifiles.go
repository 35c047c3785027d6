package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

const apiFilesStep = "api-files"

// apiFiles writes the API server's audit policy and its limit on anonymous requests. They take effect
// with the flags that name them, which come as the node joins or in its turn.
func apiFiles(e *Env) engine.Step {
	if e.Adopted {
		return idleStep(apiFilesStep, "left alone on an adopted node")
	}
	return engine.Step{
		Name:  apiFilesStep,
		Needs: e.onDisks(),
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			return engine.Files(v, e.APIServerFiles()...)
		},
	}
}
