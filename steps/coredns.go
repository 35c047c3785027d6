package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// coreDNS lets DNS run on the control planes. kubeadm made it so; this follows later changes to
// their taints, and `kubeadm upgrade`, which writes the Deployment anew.
func coreDNS(e *Env) engine.Step {
	if e.Spec.Adopt {
		return idleStep("coredns", "left alone in an adopted cluster")
	}
	cluster := e.handover()
	return engine.Step{
		Name: "coredns",
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) {
			update, err := cluster.CoreDNSUpdate(ctx)
			if update == nil {
				return engine.Finding{}, err
			}
			return engine.Finding{Apply: engine.OnCluster(cluster.TolerateCoreDNS), Changes: []host.Change{{
				Summary: "give CoreDNS the control plane's tolerations",
				Initial: update.Status.ReadyReplicas == 0,
			}}}, nil
		},
	}
}
