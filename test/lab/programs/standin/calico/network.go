package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"

	"github.com/vishvananda/netlink"
)

// ownRoutes marks the routes made here. It is the number that Calico uses.
const ownRoutes netlink.RouteProtocol = 80

// Leases are under /run because a reboot ends every pod without releasing them.
const cniConfig = `{
  "name": "k8s-pod-network",
  "cniVersion": "0.3.1",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cali-bridge",
      "isDefaultGateway": true,
      "forceAddress": true,
      "hairpinMode": true,
      "mtu": %d,
      "ipam": {"type": "host-local", "subnet": "%s", "dataDir": "/run/cni-leases"}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

// A network is this node's share of the pod network.
type network struct {
	name  string
	pool  netip.Prefix
	mtu   int          // 0 leaves it to the plugin
	block netip.Prefix // this node's part of the pool, once it is set up
}

func networkFromEnvironment() (*network, error) {
	// The default is Calico's own, so a pool that the agent forgot to set shows.
	pool, err := netip.ParsePrefix(cmp.Or(os.Getenv("CALICO_IPV4POOL_CIDR"), "192.168.0.0/16"))
	if err != nil {
		return nil, fmt.Errorf("CALICO_IPV4POOL_CIDR: %w", err)
	}
	mtu, err := strconv.Atoi(cmp.Or(os.Getenv("FELIX_VXLANMTU"), "0"))
	if err != nil {
		return nil, fmt.Errorf("FELIX_VXLANMTU: %w", err)
	}
	return &network{name: os.Getenv("NODENAME"), pool: pool, mtu: mtu}, nil
}

func (n *network) update(nodes map[string]node) error {
	if err := n.route(nodes); err != nil {
		return err
	}
	block := nodes[n.name].Spec.PodCIDR
	if !block.IsValid() {
		log.Printf("waiting for the controller manager to give %s a pod range", n.name)
		return nil
	}
	if block == n.block {
		return nil
	}
	if !n.pool.Contains(block.Addr()) {
		return fmt.Errorf("this node's pod range %s is outside the pool %s", block, n.pool)
	}
	if err := n.masquerade(); err != nil {
		return err
	}
	const file = "/host/etc/cni/net.d/10-calico.conflist"
	if err := os.WriteFile(file+".new", fmt.Appendf(nil, cniConfig, n.mtu, block), 0o644); err != nil {
		return err
	}
	if err := os.Rename(file+".new", file); err != nil {
		return err
	}
	n.block = block
	log.Printf("pods here get addresses from %s", block)
	return os.WriteFile(readyFile, nil, 0o644)
}

// route sends each other node's block to that node. The lab's nodes share one link.
func (n *network) route(nodes map[string]node) error {
	wanted := map[string]bool{}
	for name, other := range nodes {
		block, gateway := other.Spec.PodCIDR, other.address()
		if name == n.name || !block.IsValid() || gateway == nil {
			continue
		}
		wanted[block.String()] = true
		to := &net.IPNet{IP: block.Addr().AsSlice(), Mask: net.CIDRMask(block.Bits(), 32)}
		if err := netlink.RouteReplace(&netlink.Route{Dst: to, Gw: gateway, Protocol: ownRoutes}); err != nil {
			// One Node with an odd address, as tests make them, must not cut off the rest.
			log.Printf("no route to %s on %s: %v", block, name, err)
		}
	}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: ownRoutes}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return fmt.Errorf("list routes: %w", err)
	}
	for _, route := range routes {
		if wanted[route.Dst.String()] {
			continue
		}
		if err := netlink.RouteDel(&route); err != nil {
			return fmt.Errorf("remove the route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

// masquerade gives traffic that leaves the pool the node's address, as Calico's natOutgoing does.
func (n *network) masquerade() error {
	iptables := func(verb string) *exec.Cmd {
		return exec.Command("iptables", "-t", "nat", verb, "POSTROUTING", "-s", n.pool.String(), "!", "-d", n.pool.String(), "-j", "MASQUERADE")
	}
	if iptables("--check").Run() == nil {
		return nil
	}
	if out, err := iptables("--append").CombinedOutput(); err != nil {
		return fmt.Errorf("iptables: %w: %s", err, out)
	}
	return nil
}
