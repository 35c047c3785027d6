package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/nodes"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// nodeLabels makes Nodes' labels and taints follow the spec, including those that a kubelet may not set.
func nodeLabels(e *Env, instanceCache *instances.Cache) engine.Step {
	return engine.Step{
		Name: "node-labels", Needs: []string{addonRevisionStep}, Advisory: true, Interval: 15 * time.Second, MaxBackoff: 15 * time.Second,
		Watch: e.Kube.CachedNodes().Watch,
		Check: (&nodes.Labeller{Kube: e.Kube, Instances: instanceCache, SpecOf: e.SpecOf}).Check,
	}
}
