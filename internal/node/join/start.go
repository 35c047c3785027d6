package join

import (
	"context"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// startKubelet starts a control plane's kubelet. A control plane holds the CA, so it signs its own
// kubelet's certificate, and needs nobody to approve it.
func (n *Joiner) startKubelet(ctx context.Context, m *host.Machine) error {
	if err := dropDamagedServingCert(m); err != nil {
		return err
	}
	if kubelet.CheckCredentials(m) == nil {
		return m.Units.Start(ctx, kubelet.Unit)
	}
	return kubelet.Sign(ctx, m, n.Name, LocalServer(n.Address))
}

// startControlPlane returns once this node's own API server is ready.
func (n *Joiner) startControlPlane(ctx context.Context, m *host.Machine) error {
	if err := n.startKubelet(ctx, m); err != nil {
		return err
	}
	if err := n.awaitAPIServer(ctx, m); err != nil {
		return err
	}
	// The kubelet has been backing off from an API server that wasn't there, and would take up to half a
	// minute to notice it. The restart leaves its pods running.
	return m.Units.Restart(ctx, kubelet.Unit)
}

func (n *Joiner) awaitAPIServer(ctx context.Context, m *host.Machine) error {
	server := LocalServer(n.Address)
	client := n.Network.Kube(m.View(), kubeadm.AdminConf, server)
	err := await(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		_, err := client.Raw(ctx, "/readyz")
		return err
	})
	if err == nil {
		return nil
	}
	if exit := n.kubelet.Check(ctx, m); exit != nil {
		return exit
	}
	if why := n.WhyNoAPI(ctx, m); why != nil {
		return why
	}
	reason, _, _ := strings.Cut(err.Error(), "\n")
	return fault.Wait("the API server at %s is not ready: %.200s", server, reason).
		Hint("if this lasts, see its log and etcd's: crictl ps -a, then crictl logs ID")
}
