package steps

import (
	"slices"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// Steward returns the cluster's runbook, which the control plane that holds the Lease runs.
func Steward(e *Env, f rollout.Following) []engine.Step {
	instanceCache := instances.New(e.EC2, e.Spec)
	return slices.Concat(
		// Which revision the cluster has.
		[]engine.Step{
			directRollout(e),
			addonRevision(f),
		},
		// Who belongs to it.
		[]engine.Step{
			joinData(e),
			sharedCerts(e),
			nodeIdentity(e, instanceCache),
			nodeLabels(e, instanceCache),
			terminatedNodes(e),
			members(e),
		},
		// What runs on it: one step for each of addons.All, and kubeadm's own objects.
		e.following(f),
		// What keeps it safe.
		[]engine.Step{
			dnsSpread(e),
			backups(e),
			backupKey(e),
			afterRestore(e),
		},
	)
}
