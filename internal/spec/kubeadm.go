package spec

import "github.com/nodeboot/nodeboot/kubeadm"

// Kubeadm returns kubeadm's settings for the cluster. Their version is left to the installed kubeadm.
func (c *Cluster) Kubeadm() kubeadm.Settings {
	k := c.Kubernetes
	repository, dnsRepository := k.kubeadmRepositories()
	return kubeadm.Settings{
		Name: c.Name, Endpoint: k.Endpoint, PodCIDR: k.PodCIDR, ServiceCIDR: k.ServiceCIDR, CertSANs: k.CertSANs,
		ImageRepository: repository, DNSRepository: dnsRepository, Extra: k.ClusterConfiguration, KubeProxy: k.KubeProxy,
	}
}
