package steps

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/nodes"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// terminatedNodes deletes the Nodes of terminated instances. nodeLabels keeps the cache current.
func terminatedNodes(e *Env, cache *kube.Cache[*corev1.Node]) engine.Step {
	cleaner := &nodes.Cleaner{Kube: e.Kube, Cache: cache, Terminated: e.EC2.TerminatedAmong, Region: e.Instance.Region}
	return engine.Step{
		Name: "nodes", Mode: engine.Duty, Advisory: true, Interval: 5 * time.Second, MaxBackoff: 15 * time.Second,
		Check: cleaner.Check,
	}
}
