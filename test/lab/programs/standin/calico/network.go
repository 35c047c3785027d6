package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// cniConfig keeps address leases under /run, because a reboot ends every pod without releasing them.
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

// A network is this node's part of the pod network. A block is one node's pod range.
type network struct {
	name  string // of this Node
	pool  netip.Prefix
	mtu   int          // of pod interfaces and the VXLAN device
	block netip.Prefix // the block in the CNI configuration, once that is installed
}

func networkFromEnvironment() (*network, error) {
	// The default is Calico's own, so tests fail if the agent doesn't set the pool.
	pool, err := netip.ParsePrefix(cmp.Or(os.Getenv("CALICO_IPV4POOL_CIDR"), "192.168.0.0/16"))
	if err != nil {
		return nil, fmt.Errorf("CALICO_IPV4POOL_CIDR: %w", err)
	}
	mtu, err := strconv.Atoi(cmp.Or(os.Getenv("FELIX_VXLANMTU"), "0"))
	if err != nil {
		return nil, fmt.Errorf("FELIX_VXLANMTU: %w", err)
	}
	if mtu == 0 {
		if mtu, err = detectMTU(); err != nil {
			return nil, err
		}
	}
	return &network{name: os.Getenv("NODENAME"), pool: pool, mtu: mtu}, nil
}

// detectMTU leaves room for VXLAN on the node's Ethernet interface, whose name
// is eth0 on a lab node and starts with "en" on a virtual machine.
func detectMTU() (int, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, err
	}
	for _, i := range interfaces {
		if strings.HasPrefix(i.Name, "eth") || strings.HasPrefix(i.Name, "en") {
			return i.MTU - tunnelOverhead, nil
		}
	}
	return 0, errors.New("this node has no Ethernet interface to take the MTU from")
}

// ownBlock returns this node's block, or the zero value if it has none yet.
func (n *network) ownBlock(nodes map[string]node) (netip.Prefix, error) {
	block := nodes[n.name].Spec.PodCIDR
	if !block.IsValid() {
		log.Printf("waiting for the controller manager to give %s a pod range", n.name)
	} else if !n.pool.Contains(block.Addr()) {
		return block, fmt.Errorf("this node's pod range %s is outside the pool %s", block, n.pool)
	}
	return block, nil
}

// update connects this node's block to those of the other nodes. The CNI
// configuration comes last, so that no pod starts before its network works.
func (n *network) update(block netip.Prefix, nodes map[string]node) error {
	tunnel, err := ensureTunnel(block, n.mtu)
	if err != nil {
		return fmt.Errorf("set up %s: %w", tunnelName, err)
	}
	peers := map[netip.Prefix]net.IP{}
	for _, other := range nodes {
		if theirs := other.Spec.PodCIDR; theirs.IsValid() && theirs != block && other.address() != nil {
			peers[theirs] = other.address()
		}
	}
	if err := routeBlocks(tunnel, peers); err != nil || block == n.block {
		return err
	}
	if err := n.masquerade(); err != nil {
		return err
	}
	if err := os.WriteFile(readyFile, nil, 0o644); err != nil {
		return err
	}
	return n.installCNI(block)
}

// installCNI writes the CNI configuration, which makes the kubelet report its Node Ready.
func (n *network) installCNI(block netip.Prefix) error {
	if block == n.block {
		return nil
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
