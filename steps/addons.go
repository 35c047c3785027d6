package steps

import (
	"context"
	"net/netip"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Addons returns the cluster's add-ons. To render them, or to name their manifests and images, an
// Env needs only its Config and its View.
func (e *Env) Addons() addons.List { return addons.All(e.addonEnv()) }

func (e *Env) addonEnv() addon.Env {
	// With no balancer this is the only control plane, and after a restore its address is new.
	// An adopted cluster may have several, and a balancer that the spec doesn't name.
	endpoint := e.Spec.Kubernetes.Endpoint
	if endpoint == "" && !e.Spec.Adopt && e.Instance.PrivateIP.IsValid() {
		endpoint = netip.AddrPortFrom(e.Instance.PrivateIP, kubeadm.APIPort).String()
	}
	return addon.Env{
		Spec: e.Spec, LastGood: e.lastGood, Endpoint: endpoint, Kubernetes: e.AddonsVersion, Region: e.Instance.Region, Fetcher: e.Artifacts(e.View),
		Baked: func(name string) string { return artifact.NewestBaked(e.View, name) },
		Kube:  e.Kube, Secrets: e.Store.Secrets,
	}
}

// addonsSettled returns nil once the named add-ons run as their objects now say, and work. The names are
// those of [Env.Addons], "kube-proxy" and "coredns". One that has been taken over doesn't count.
//
// The error is a failure, by fault.Failed, if a new pod keeps crashing or can't get its image. Any other
// may be mere slowness. progress changes whenever an old pod has been replaced.
func (e *Env) addonsSettled(ctx context.Context, names []string) (progress string, err error) {
	workloads, err := e.gatingWorkloads(ctx, names)
	if err != nil {
		return "", err
	}
	return e.Kube.Settled(ctx, workloads...)
}

// gatingWorkloads returns the workloads of the named add-ons that are the agent's to judge.
func (e *Env) gatingWorkloads(ctx context.Context, names []string) ([]kube.Workload, error) {
	own, err := e.Addons().Gating(ctx, names)
	if err != nil || e.inAdoptedCluster() {
		return own, err
	}
	kubeadms, err := e.kubeadmAddons().Gating(ctx, names)
	return append(kubeadms, own...), err
}
