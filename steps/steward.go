package steps

import (
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// Steward returns the cluster's runbook, which the control plane that holds the Lease runs.
func (n *Node) Steward() []engine.Step {
	instances, nodes := instances.New(n.EC2, n.Spec), n.Kube.CacheNodes()
	return []engine.Step{
		// Who belongs to the cluster.
		joinData(n),
		controlPlaneJoinData(n),
		nodeIdentity(n, instances),
		nodeLabels(n, instances, nodes),
		goneNodes(n, nodes),
		members(n),

		// What runs on it.
		coreDNS(n),
		calico(n),
		argoCD(n),
		seeds(n),
		rootApp(n),

		// What keeps it safe.
		backups(n),
		afterRestore(n),
	}
}
