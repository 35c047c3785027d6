package revision

import (
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// Cluster is what going from one revision to another does to the objects that the steward keeps.
type Cluster struct {
	// Configuration says that kubeadm's ClusterConfiguration or the static pods' patches differ.
	Configuration      bool
	KubeProxy, CoreDNS bool
	// Addons names the other add-ons whose objects differ, in the order of their installation. One that is
	// turned off is not among them, since its objects stay.
	Addons []string
}

// ClusterEffect compares two specs as the steward sees them. Like [EffectOn], it leaves out kubernetes.version.
func ClusterEffect(old, next *spec.Cluster) Cluster {
	newImage := func(name string) bool { return differ(imagesOf(old, name), imagesOf(next, name)) }
	was, is := old.Kubernetes, next.Kubernetes
	newTaints := differ(tolerated(old, nil), tolerated(next, nil))
	effect := Cluster{Configuration: newConfiguration(old, next)}
	if !next.Adopt {
		effect.KubeProxy = newImage("kube-proxy") || next.Kubeadm().HasKubeProxy() && (differ(was.KubeProxy, is.KubeProxy) || was.Endpoint != is.Endpoint)
		effect.CoreDNS = newImage("coredns") || next.Kubeadm().HasCoreDNS() && newTaints
	}

	add := func(name string, changes bool) {
		if changes {
			effect.Addons = append(effect.Addons, name)
		}
	}
	newRepository := was.ImageSources() != is.ImageSources()
	calico := old.Calico
	calico.Enabled = next.Calico.Enabled
	add("calico", next.CalicoEnabled() &&
		(!old.CalicoEnabled() || differ(calico, next.Calico) || newRepository || newTaints || was.Endpoint != is.Endpoint))
	add("issuer-keys", next.Issuer() != "" && old.IRSA != next.IRSA)
	for _, name := range []string{"pod-roles", "role-guard"} {
		add(name, (old.Issuer() == "") != (next.Issuer() == ""))
	}
	add("argocd", next.ArgoCDEnabled() && (!old.ArgoCDEnabled() || differ(argoCDItself(old), argoCDItself(next)) || newRepository ||
		differ(tolerated(old, old.ArgoCD.NodeSelector), tolerated(next, next.ArgoCD.NodeSelector))))
	add("seeds", differ(old.Namespaces, next.Namespaces) || differ(old.Secrets, next.Secrets) || differ(old.Manifests, next.Manifests) ||
		next.ArgoCDEnabled() && (!old.ArgoCDEnabled() || differ(old.ArgoCD.Repositories, next.ArgoCD.Repositories) || differ(old.ArgoCD.Projects, next.ArgoCD.Projects)))
	add("root-app", next.ArgoCDEnabled() && next.ArgoCD.RootApp != nil && (!old.ArgoCDEnabled() || differ(old.ArgoCD.RootApp, next.ArgoCD.RootApp)))
	return effect
}

func newConfiguration(old, next *spec.Cluster) bool {
	if differ(old.Kubernetes.Patches, next.Kubernetes.Patches) || differ(patchFiles(old), patchFiles(next)) {
		return true
	}
	if !kubernetesDiffers(old, next) {
		return false
	}
	was, errOld := configurationOf(old)
	is, errNext := configurationOf(next)
	return errOld != nil || errNext != nil || differ(was, is)
}

// patchFiles returns the control planes' files that are patches for kubeadm.
func patchFiles(c *spec.Cluster) map[spec.File]bool {
	files := map[spec.File]bool{}
	for _, p := range profiles(c) {
		for _, f := range p.Files {
			if p.Role == spec.ControlPlane && path.Dir(f.Path) == patchDir {
				files[f] = true
			}
		}
	}
	return files
}

func profiles(c *spec.Cluster) (all []spec.Profile) {
	for _, name := range c.ProfileNames() {
		p, _ := c.Profile(name) // it fails only for an unknown name
		all = append(all, p)
	}
	return all
}

// tolerated returns the taints that an add-on's pods tolerate: the control planes', and those of the
// profiles that its selector picks.
func tolerated(c *spec.Cluster, selector map[string]string) (taints []string) {
	for _, p := range profiles(c) {
		if p.Role != spec.ControlPlane && (len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(p.Labels))) {
			continue
		}
		for _, t := range slices.Concat(p.Taints, p.StartupTaints) {
			taints = append(taints, t.String())
		}
		if p.Kubelet.ExtraArgs["cloud-provider"] == "external" {
			taints = append(taints, "node.cloudprovider.kubernetes.io/uninitialized")
		}
	}
	return set(taints)
}

// argoCDItself returns the settings that Argo CD's own objects are made from.
func argoCDItself(c *spec.Cluster) spec.ArgoCD {
	a := c.ArgoCD
	a.Enabled, a.Repositories, a.Projects, a.RootApp, a.WaveTimeout = nil, nil, nil, nil, new(a.WaveLimit())
	for _, r := range c.ArgoCD.Repositories {
		a.Repositories = append(a.Repositories, spec.Repository{KnownHosts: r.KnownHosts})
	}
	a.Repositories = slices.DeleteFunc(a.Repositories, func(r spec.Repository) bool { return r.KnownHosts == "" })
	return a
}
