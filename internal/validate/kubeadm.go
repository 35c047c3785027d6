package validate

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

func (c checker) clusterConfiguration() *yamldoc.Value {
	return c.root.Get("kubernetes", "clusterConfiguration")
}

// checkClusterConfiguration refuses what kubeadm would, and what would leave a control plane unable to work.
func (c checker) checkClusterConfiguration() {
	config, k := c.clusterConfiguration(), c.cluster.Kubernetes
	if v := config.Get("networking", "dnsDomain"); !v.Empty() && len(validation.IsDNS1123Subdomain(v.Text())) > 0 {
		c.refuse(v, "%s is not a DNS domain in lower case, such as cluster.local", yamldoc.Quote(v.Text()))
	}
	for _, v := range []*yamldoc.Value{config.Get("networking", "podSubnet"), config.Get("networking", "serviceSubnet"), config.Get("kubernetesVersion"), config.Get("controlPlaneEndpoint")} {
		if given(v) && v.Empty() && (v.Key != "controlPlaneEndpoint" || k.Endpoint != "") {
			c.refuse(v, "the empty text would erase what the agent sets here; leave it out")
		}
	}
	etcd := config.Get("etcd", "local")
	for _, v := range slices.Concat(config.Get("apiServer", "certSANs").Items(), etcd.Get("serverCertSANs").Items(), etcd.Get("peerCertSANs").Items()) {
		if _, err := netip.ParseAddr(v.Text()); err != nil && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(v.Text(), "*."))) > 0 {
			c.refuse(v, "%s is not an IP address, or a DNS name in lower case", yamldoc.Quote(v.Text()))
		}
	}
	for _, v := range []*yamldoc.Value{c.root.Get("kubernetes", "imageRepository"), config.Get("imageRepository"), config.Get("dns", "imageRepository"), etcd.Get("imageRepository")} {
		if !v.Empty() && !imageRepository.MatchString(v.Text()) {
			c.refuse(v, "want a registry and a path in lower case, with no scheme or tag, such as registry.example.com/k8s")
		}
	}
	c.checkChoice(config.Get("encryptionAlgorithm"), "RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256", "ECDSA-P384")
	for _, v := range []*yamldoc.Value{config.Get("certificateValidityPeriod"), config.Get("caCertificateValidityPeriod")} {
		if !v.Empty() && duration(v) <= 0 {
			c.refuse(v, "certificates would be expired from the start; give a time such as 8760h")
		}
	}
	for _, gate := range config.Get("featureGates").Children {
		if !slices.Contains([]string{
			"ControlPlaneKubeletLocalMode", "EtcdLearnerMode", "NodeLocalCRISocket", "PublicKeysECDSA", "RootlessControlPlane", "WaitForAllControlPlaneComponents",
		}, gate.Key) {
			c.refuse(gate, "kubeadm has no feature gate of its own by this name; give Kubernetes' gates as the flag feature-gates in each component's extraArgs")
		}
	}
	c.checkCIDRs()
	c.checkEndpoint()
	c.checkAPIServer(c.component("apiServer"))
	c.checkControllerManager(c.component("controllerManager"))
	c.checkScheduler(c.component("scheduler"))
	c.checkEtcd(c.component("etcd", "local"))
}

var imageRepository = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*(:\d+)?(/[a-z0-9][a-z0-9_.-]*)*/?$`)
