package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
)

// hostname gives the machine the Node's name, and makes it resolve locally: with a silent DNS
// server, a name that doesn't costs kubeadm ten seconds.
func hostname(n *Node) engine.Step {
	name := network.Name{Node: n.Name, Address: n.Instance.PrivateIP}
	return engine.Step{
		Name:  "hostname",
		Input: engine.Hash(n.Name, name.Address.String()),
		// On the first boot, cloud-init may write its own name just after this step.
		Every: 30 * time.Second,
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			changes, err := name.Check(v)
			return engine.Finding{Changes: changes, Note: n.Name}, err
		},
		Apply: name.Apply,
	}
}
