package steps

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// dnsSpread keeps CoreDNS's replicas on different nodes, and gives them a disruption budget.
func dnsSpread(e *Env, nodeCache *kube.Cache[*corev1.Node]) engine.Step {
	const name = "dns-spread"
	if e.Spec.Adopt {
		return idleStep(name, "left alone in an adopted cluster")
	}
	spreader := &coredns.Spreader{Kube: e.Kube, Nodes: nodeCache.List}
	return engine.Step{Name: name, Advisory: true, Interval: 20 * time.Second, MaxBackoff: 20 * time.Second, Check: spreader.Check}
}
