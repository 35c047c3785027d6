package kubelet

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// StepName names the step that starts a stopped kubelet.
const StepName = "kubelet"

// Lock keeps that step from starting the kubelet. Another step takes it before it stops the kubelet for a
// change. After a crash nobody holds it, so the kubelet starts again.
func Lock(ctx context.Context, m *host.Machine) (release func(), err error) {
	return m.LockStep(ctx, StepName, func() { engine.Progress(ctx, "waiting for the step "+StepName) })
}
