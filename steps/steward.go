package steps

import "github.com/nodeboot/nodeboot/internal/engine"

// Steward returns the cluster's runbook, which the control plane that holds the Lease runs.
func (n *Node) Steward() []engine.Step {
	return []engine.Step{
		// Who belongs to the cluster.

		// What runs on it.

		// What keeps it safe.
	}
}
