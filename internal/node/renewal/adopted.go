package renewal

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
)

// CheckAdopted is Check for an adopted control plane. It also replaces a kubelet's certificate that has expired
// while the node was stopped, which the join step does on other control planes.
func (p *ControlPlane) CheckAdopted(ctx context.Context, v host.View) (engine.Finding, error) {
	if old, err := kubelet.ReadCredentials(v); err == nil && time.Now().After(old.NotAfter) {
		sign := func(ctx context.Context, m *host.Machine) error {
			return kubelet.Sign(ctx, m, old.NodeName, old.Server)
		}
		return engine.Fix(engine.OnMachine(sign), "give the kubelet a new certificate: its own %s", expiry(old.NotAfter)), nil
	}
	return p.Check(ctx, v)
}
