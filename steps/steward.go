package steps

import (
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// Steward returns the cluster's runbook, which the control plane that holds the Lease runs.
func Steward(e *Env) []engine.Step {
	roster, cache := instances.New(e.EC2, e.Spec), e.Kube.CacheNodes()
	return []engine.Step{
		// Who belongs to the cluster.
		joinData(e),
		sharedCerts(e),
		nodeIdentity(e, roster),
		nodeLabels(e, roster, cache),
		terminatedNodes(e, cache),
		members(e),

		// What runs on it.
		coreDNS(e),
		calico(e),
		argoCD(e),
		seeds(e),
		rootApp(e),

		// What keeps it safe.
		backups(e),
		afterRestore(e),
	}
}
