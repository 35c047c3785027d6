package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/csrapprover"
	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// nodeIdentity approves kubelets' certificates. Its watch serves new requests; the short interval
// is for one whose instance EC2 didn't list at first.
func nodeIdentity(n *Node, instances *instances.Roster) engine.Step {
	approver := csrapprover.New(n.Kube, instances, n.View, n.Spec.Adopt)
	return planned(engine.Step{Name: "node-identity", Mode: engine.Duty, Every: 3 * time.Second, Wake: approver.Wake},
		approver.Plan, (*host.Plan).ApplyEach)
}
