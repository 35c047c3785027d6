package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// ready waits for the Node to be Ready.
func ready(e *Env) engine.Step {
	return engine.Step{
		Name:     "ready",
		Needs:    []string{"registered"},
		Interval: 15 * time.Second,
		Grace:    healthGrace,
		Watch:    kube.Watch(e.Kube.CoreV1().Nodes(), kube.Named(e.Name)),
		Check:    registration(e).CheckReady,
	}
}
