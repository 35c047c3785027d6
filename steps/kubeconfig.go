package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubeconfig"
)

// userKubeconfigs serves kubeconfigFor. It looks often, because Session Manager makes ssm-user only
// when somebody first logs in.
func userKubeconfigs(n *Node) engine.Step {
	homes := kubeconfig.Homes{Cluster: n.Spec.Name, Server: join.LocalServer(n.Instance.PrivateIP)}
	var every time.Duration
	if n.ControlPlane() && len(n.Profile.KubeconfigFor) > 0 {
		homes.Users, every = n.Profile.KubeconfigFor, 5*time.Second
	}
	return engine.Step{
		Name: "kubeconfig", Needs: []string{n.Joined()}, Mode: engine.Duty, Every: every,
		Check: func(_ context.Context, v host.View) (engine.Finding, error) { return planFinding(homes.Check(v)) },
		Apply: func(_ context.Context, m *host.Machine) error { return homes.Apply(m) },
	}
}
