package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
)

// registered sees that the Node exists, with its provider ID. One Node without it is enough for the
// load balancer controller to register no targets at all, so it is filled in on adopted nodes too.
func registered(e *Env) engine.Step {
	return engine.Step{
		Name:     "registered",
		Needs:    []string{e.JoinStep()},
		Mode:     engine.Duty,
		Interval: 30 * time.Second,
		Grace:    healthGrace,
		Watch:    kube.Watch(e.Kube.CoreV1().Nodes(), kube.Named(e.Name)),
		Check:    registration(e).Check,
	}
}

func registration(e *Env) *join.Registration {
	return &join.Registration{
		Client: e.Kube, ProviderID: e.Instance.ProviderID(), CRISocket: containerd.Endpoint,
		ControlPlane: e.ControlPlane(), Endpoint: e.Spec.Kubernetes.Endpoint,
		WhyNoAPI: e.StaticPods(e.View).WhyNoAPI, WhyNoNetwork: podNetworkHealth(e).WhyNone,
	}
}
