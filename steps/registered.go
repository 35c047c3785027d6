package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
)

// registered reads the Node back. One Node without a provider ID is enough for the load balancer
// controller to register no targets at all, so a missing one is filled in, on adopted nodes too.
func registered(n *Node) engine.Step {
	registration := n.registration()
	return engine.Step{
		Name:  "registered",
		Needs: []string{n.Joined()},
		Mode:  engine.Duty,
		Every: 30 * time.Second,
		Wake:  n.watchNode(),
		Check: registration.Check,
		Apply: registration.Apply,
	}
}

func (n *Node) registration() *join.Registration {
	return &join.Registration{
		Client: n.Kube, ProviderID: n.Instance.ProviderID(), CRISocket: containerd.Endpoint, ControlPlane: n.ControlPlane(),
	}
}

func (n *Node) watchNode() kube.WatchFunc {
	return kube.Watch(n.Kube.CoreV1().Nodes(), kube.Named(n.Name))
}
