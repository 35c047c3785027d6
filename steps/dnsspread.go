package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// dnsSpread keeps CoreDNS's replicas on different nodes, and gives them a disruption budget.
func dnsSpread(e *Env) engine.Step {
	const name = "dns-spread"
	if e.Spec.Adopt {
		return idleStep(name, "left alone in an adopted cluster")
	}
	spreader := &coredns.Spreader{Kube: e.Kube, Nodes: e.Kube.CachedNodes().List}
	return engine.Step{Name: name, Advisory: true, Interval: 20 * time.Second, MaxBackoff: 20 * time.Second, Check: spreader.Check}
}
