package validate

import (
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkCIDRs refuses a range that takes in addresses which every node needs for something else.
func (c checker) checkCIDRs() {
	for _, name := range []string{"podCIDR", "serviceCIDR"} {
		v := c.root.Get("kubernetes", name)
		prefix, _ := netip.ParsePrefix(v.Text()) // package spec reports a bad range
		for _, reserved := range []struct{ addresses, use string }{
			{"127.0.0.0/8", "the loopback"}, {"169.254.169.0/24", "EC2's metadata, DNS and time services"}, {"224.0.0.0/4", "multicast"},
		} {
			if prefix.Overlaps(netip.MustParsePrefix(reserved.addresses)) {
				c.refuse(v, "%s overlaps the addresses of %s; choose a private range outside the VPC", prefix, reserved.use)
			}
		}
	}
}

func (c checker) checkEndpoint() {
	at, k := c.root.Get("kubernetes", "endpoint"), c.cluster.Kubernetes
	host, port, _ := net.SplitHostPort(k.Endpoint) // package spec reports a bad endpoint
	for _, text := range []string{k.PodCIDR, k.ServiceCIDR} {
		prefix, _ := netip.ParsePrefix(text) // and a bad range
		if address, err := netip.ParseAddr(host); err == nil && prefix.Contains(address) {
			c.refuse(at, "the endpoint lies in the cluster's own range %s; choose a podCIDR and a serviceCIDR outside the VPC", prefix)
		}
	}
	// The loopback does work for a lone control plane, and with a proxy on each node. Such a proxy
	// has another port, unless the cluster was built by other means.
	hasWorkers := slices.ContainsFunc(c.cluster.ProfileNames(), func(name string) bool { return c.cluster.Profiles[name].Role == spec.Worker })
	if onEveryNode(host) && port == strconv.Itoa(kubeadm.APIPort) && hasWorkers && !c.cluster.Adopt {
		c.refuse(at, "each worker would look for the API server on itself; give the load balancer's name, or leave it out for a single control plane")
	}
}

const oneNodesAddress = "is one node's address, and every node gets this setting; use 0.0.0.0"

// onEveryNode reports whether every node has that address to listen on.
func onEveryNode(host string) bool { return isUnspecified(host) || isLoopback(host) }

func isUnspecified(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.IsUnspecified()
}

func isLoopback(text string) bool {
	address, err := netip.ParseAddr(text)
	return text == "localhost" || err == nil && address.IsLoopback()
}
