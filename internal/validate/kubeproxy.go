package validate

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// checkKubeProxy refuses settings that kube-proxy exits on, or that belong to another cluster.
func (c checker) checkKubeProxy() {
	config := c.root.Get("kubernetes", "kubeProxy")
	pods, _ := netip.ParsePrefix(c.cluster.Kubernetes.PodCIDR) // package spec reports a bad range
	if v := config.Get("clusterCIDR"); !v.Empty() && pods.IsValid() {
		if cidr, err := netip.ParsePrefix(v.Text()); err != nil || cidr.Bits() > pods.Bits() || !cidr.Contains(pods.Addr()) {
			c.refuse(v, "this doesn't cover kubernetes.podCIDR, %s, so pods' traffic would be masqueraded as if it came from outside; leave it out", pods)
		}
	}
	c.checkFixed(config.Get("clientConnection", "kubeconfig"), "/var/lib/kube-proxy/kubeconfig.conf", "kube-proxy's pod mounts only kubeadm's own kubeconfig; leave it out")
	c.checkChoice(config.Get("mode"), "iptables", "ipvs", "nftables")
	c.checkChoice(config.Get("detectLocalMode"), "ClusterCIDR", "NodeCIDR", "BridgeInterface", "InterfaceNamePrefix")
	for mode, field := range map[string]string{"BridgeInterface": "bridgeInterface", "InterfaceNamePrefix": "interfaceNamePrefix"} {
		if v := config.Get("detectLocalMode"); v.Text() == mode && config.Get("detectLocal", field).Empty() {
			c.refuse(v, "this mode needs detectLocal.%s", field)
		}
	}
	for _, field := range []string{"bindAddress", "healthzBindAddress", "metricsBindAddress"} {
		v := config.Get(field)
		address, err := netip.ParseAddr(v.Text())
		if withPort, portErr := netip.ParseAddrPort(v.Text()); portErr == nil && field != "bindAddress" {
			address, err = withPort.Addr(), nil
		}
		switch {
		case v.Empty():
		case err != nil:
			c.refuse(v, "%s is not an IP address such as 0.0.0.0", yamldoc.Quote(v.Text()))
		case !onEveryNode(address.String()):
			c.refuse(v, "%s %s", address, oneNodesAddress)
		}
	}
	for _, v := range slices.Concat(config.Get("nodePortAddresses").Items(), config.Get("ipvs", "excludeCIDRs").Items()) {
		if _, err := netip.ParsePrefix(v.Text()); err != nil && !slices.Contains([]string{"primary", "localhost", "all"}, v.Text()) {
			c.refuse(v, "%s is not a range such as 10.0.0.0/16", yamldoc.Quote(v.Text()))
		}
	}
	c.checkAtLeast(config.Get("conntrack", "maxPerCore"), 0)
	c.checkAtLeast(config.Get("conntrack", "min"), 0)
	c.checkRange(config.Get("oomScoreAdj"), -1000, 1000)
	for _, mode := range []string{"iptables", "ipvs", "nftables"} {
		c.checkRange(config.Get(mode, "masqueradeBit"), 0, 31)
		if v := config.Get(mode, "minSyncPeriod"); duration(v) > cmp.Or(duration(config.Get(mode, "syncPeriod")), 30*time.Second) {
			c.refuse(v, "must not be longer than syncPeriod, which is 30s by default")
		}
	}
}
