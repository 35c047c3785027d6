package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/nodes"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// terminatedNodes deletes the Nodes of terminated instances.
func terminatedNodes(e *Env) engine.Step {
	cleaner := &nodes.Cleaner{Kube: e.Kube, Terminated: e.EC2.TerminatedAmong, Region: e.Instance.Region}
	return engine.Step{
		Name: "nodes", Mode: engine.Duty, Advisory: true, Interval: 5 * time.Second, MaxBackoff: 15 * time.Second,
		Check: cleaner.Check,
	}
}
