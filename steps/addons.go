package steps

import (
	"net/netip"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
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
		Spec: e.Spec, Endpoint: endpoint, Fetcher: e.Artifacts(e.View),
		Baked: func(name string) string { return artifact.NewestBaked(e.View, name) },
		Kube:  e.Kube, Secrets: e.Store.Secrets,
	}
}
