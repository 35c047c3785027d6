package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
)

// Proxy returns the profile's HTTP proxy, which this node and its VPC bypass.
func (n *Node) Proxy() proxy.Settings {
	direct := []string{n.Name}
	if n.Instance.PrivateIP.IsValid() {
		direct = append(direct, n.Instance.PrivateIP.String())
	}
	for _, block := range n.Instance.VPCCIDRs {
		direct = append(direct, block.String())
	}
	return proxy.New(n.Profile.Proxy, n.Spec.Kubernetes, direct...)
}

// kubeletProxy gives the proxy to the kubelet. Other steps hand it to what they run themselves.
func kubeletProxy(n *Node) engine.Step {
	service := n.Proxy().Kubelet()
	return engine.Step{
		Name: "proxy",
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			// The unit itself, and any restart that it is owed, are the kubelet step's.
			if changes, err := host.Diff(v, service.Files...); err != nil || len(changes) == 0 {
				return engine.Finding{}, err
			}
			return engine.Found(service.Check(ctx, v))
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			state, err := m.Unit(ctx, service.Unit)
			switch {
			case err != nil:
				return err
			case state.Load == "not-found":
				return m.Write(service.Files...)
			}
			return service.Apply(ctx, m)
		},
	}
}
