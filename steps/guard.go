package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/join"
)

// guard: if this disk is ever copied to another instance, its kubelet won't start there.
func guard(n *Node) engine.Step {
	files := []host.File{join.Guard()}
	if n.Adopted {
		files = nil // how its kubelet starts is its owner's business
	}
	return engine.Step{
		Name: "guard",
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			return engine.Found(host.Diff(v, files...))
		},
		Apply: func(_ context.Context, m *host.Machine) error { return m.Write(files...) },
	}
}
