package steps

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kubeconfig"
)

// userKubeconfigs serves kubeconfigFor. It looks often, because Session Manager makes ssm-user only
// when somebody first logs in.
func userKubeconfigs(n *Node) engine.Step {
	homes := kubeconfig.Homes{Cluster: n.Spec.Name, Server: "https://" + netip.AddrPortFrom(n.Instance.PrivateIP, 6443).String()}
	if n.ControlPlane() {
		homes.Users = n.Profile.KubeconfigFor
	}
	return engine.Step{
		Name: "kubeconfig", Needs: []string{n.Joined()}, Mode: engine.Duty, Every: 5 * time.Second,
		Check: func(_ context.Context, v host.View) (engine.Finding, error) { return planFinding(homes.Check(v)) },
		Apply: func(_ context.Context, m *host.Machine) error { return homes.Apply(m) },
	}
}
