package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubeconfig"
)

// userKubeconfigs gives the users in kubeconfigFor a kubeconfig. It checks often, because Session
// Manager makes ssm-user only when somebody first logs in.
func userKubeconfigs(e *Env) engine.Step {
	homes := kubeconfig.Homes{Cluster: e.Spec.Name, Server: join.LocalServer(e.Instance.PrivateIP)}
	var interval time.Duration
	if e.ControlPlane() && len(e.Profile.KubeconfigFor) > 0 {
		homes.Users, interval = e.Profile.KubeconfigFor, 5*time.Second
	}
	return engine.Step{Name: "kubeconfig", Needs: []string{e.JoinStep()}, Mode: engine.Duty, Interval: interval, Check: homes.Check}
}
