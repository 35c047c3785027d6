package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
)

// Network returns the interface that holds the instance's address.
func (n *Node) Network() (network.Primary, error) { return network.Find(n.Instance.PrivateIP) }

// primaryInterface waits for the instance's address, refuses ranges that overlap the VPC, and
// keeps the network managers off Calico's links.
func primaryInterface(n *Node) engine.Step {
	return engine.Step{
		Name: "network",
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			var finding engine.Finding
			if err := network.CheckRanges(n.Spec.Kubernetes, n.Instance.VPCCIDRs); err != nil {
				if !inCluster(v) {
					return finding, err
				}
				finding.Warning = err.Error() // the VPC has grown, and the cluster can't move
			}
			primary, err := n.Network()
			if err != nil {
				return finding, err
			}
			finding.Note = primary.String()
			finding.Changes, err = host.Diff(v, network.Unmanaged()...)
			return finding, err
		},
		Apply: network.Unmanage,
	}
}
