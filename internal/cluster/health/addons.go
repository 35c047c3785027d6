package health

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// Addons judges what the cluster needs to run pods, and whatever else the agent has installed.
type Addons struct {
	Kube *kube.Client
	// Installed returns the failure of an add-on that the agent installs, or nil.
	Installed func(context.Context) error
	// These say what the spec has kubeadm install. What it doesn't is judged only if it is there.
	KubeProxy, CoreDNS bool
}

// Check reports the first that doesn't work. The network comes first, as the others fail when it does.
func (a Addons) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*apiTimeout)
	defer cancel()
	proxy := kube.Workload{Kind: kube.DaemonSet, Namespace: metav1.NamespaceSystem, Name: "kube-proxy", Optional: !a.KubeProxy}
	dns := kube.Workload{Kind: kube.Deployment, Namespace: metav1.NamespaceSystem, Name: "coredns", Optional: !a.CoreDNS}
	if err := a.Kube.WorkloadHealth(ctx, proxy); err != nil {
		return engine.Finding{}, err
	}
	if err := a.Installed(ctx); err != nil {
		return engine.Finding{}, err
	}
	err := a.Kube.WorkloadHealth(ctx, dns)
	if err == nil && a.CoreDNS {
		err = a.Kube.WorkloadReady(ctx, dns) // scaled to zero, it is not failing, but nor is it there
	}
	if err != nil {
		return engine.Finding{}, err
	}
	return engine.Finding{Note: "working"}, nil
}
