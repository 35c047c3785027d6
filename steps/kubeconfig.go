package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubeconfig"
)

// userKubeconfigs gives a kubeconfig to root and to the users in kubeconfigFor, and takes it from
// all others. With users listed it checks often, because Session Manager makes ssm-user only when
// somebody first logs in.
func userKubeconfigs(e *Env) engine.Step {
	step := idleStep("kubeconfig", "")
	step.Needs, step.Mode = []string{e.JoinStep()}, engine.Duty
	if !e.ControlPlane() {
		return step
	}
	homes := kubeconfig.Homes{Users: e.Profile.KubeconfigFor, Root: !e.Adopted, Cluster: e.Spec.Name, Server: join.LocalServer(e.Instance.PrivateIP)}
	if step.Check = homes.Check; len(homes.Users) > 0 {
		step.Interval = 5 * time.Second
	}
	return step
}
