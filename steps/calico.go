package steps

import (
	"context"
	"net/netip"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// calico keeps the pod network as the spec has it, unless Calico's operator is in charge.
func calico(e *Env) engine.Step {
	if !e.Spec.CalicoEnabled() {
		return idleStep("calico", "not enabled")
	}
	// With no balancer this is the only control plane, and after a restore its address is new.
	// An adopted cluster may have several, and a balancer that the spec doesn't name.
	endpoint := e.Spec.Kubernetes.Endpoint
	if endpoint == "" && !e.Spec.Adopt {
		endpoint = netip.AddrPortFrom(e.Instance.PrivateIP, kubeadm.APIPort).String()
	}
	cluster := e.handover()
	step := addonStep("calico", cluster.Calico(endpoint))
	check := step.Check
	step.Check = func(ctx context.Context, v host.View) (engine.Finding, error) {
		switch operator, err := cluster.CalicoOperator(ctx); {
		case err != nil:
			return engine.Finding{}, err
		case operator != "":
			return engine.Finding{Warning: "Calico is left to its operator (" + operator + "); set calico.enabled: false"}, nil
		}
		return check(ctx, v)
	}
	return step
}
