package steps

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/cluster/nodes"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// nodeLabels makes Nodes' labels and taints follow the spec, those that a kubelet may not set too.
func nodeLabels(n *Node, roster *instances.Roster, cache *kube.Cache[*corev1.Node]) engine.Step {
	return planned(engine.Step{Name: "node-labels", Advisory: true, Every: 15 * time.Second, Patience: 15 * time.Second, Wake: cache.Watch},
		func(ctx context.Context) (host.Plan, error) { return nodes.Plan(ctx, n.Kube, cache, roster) },
		(*host.Plan).ApplyEach)
}

// goneNodes deletes the Nodes of gone instances. It reads the cache that nodeLabels keeps current.
func goneNodes(n *Node, cache *kube.Cache[*corev1.Node]) engine.Step {
	r := &nodes.Cleaner{Kube: n.Kube, Cache: cache, Gone: n.EC2.TerminatedAmong, Region: n.Instance.Region}
	return planned(engine.Step{Name: "nodes", Mode: engine.Duty, Advisory: true, Every: 5 * time.Second, Patience: 15 * time.Second},
		r.Plan, (*host.Plan).ApplyEach)
}
