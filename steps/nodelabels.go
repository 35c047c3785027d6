package steps

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/nodes"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// nodeLabels makes Nodes' labels and taints follow the spec, including those that a kubelet may not set.
func nodeLabels(e *Env, instanceCache *instances.Cache, nodeCache *kube.Cache[*corev1.Node]) engine.Step {
	return engine.Step{
		Name: "node-labels", Needs: []string{followingStep}, Advisory: true, Interval: 15 * time.Second, MaxBackoff: 15 * time.Second,
		Watch: nodeCache.Watch,
		Check: nodes.Labeller{Kube: e.Kube, Cache: nodeCache, Instances: instanceCache, SpecOf: e.SpecOf}.Check,
	}
}
