package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/plan"
)

// Plan checks every step once, and changes nothing. The steward's steps count on the control plane
// that holds the Lease, and on any while nobody does, as before an adoption.
func (n *Node) Plan(ctx context.Context) plan.Plan {
	p := plan.Plan{Adopted: n.Adopted, Node: engine.Plan(ctx, n.View, n.Steps())}
	if n.ControlPlane() {
		if holder, err := n.Kube.Steward(ctx); err == nil && (holder == "" || holder == n.Instance.ID) {
			p.Steward = engine.Plan(ctx, n.View, n.Steward())
		}
	}
	return p
}
