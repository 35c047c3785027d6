package network

import (
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// Peer is another node that this one reaches through Calico's VXLAN device.
type Peer struct {
	// Tunnel is the address of the peer's VXLAN device, and Node that of its own interface.
	Tunnel, Node netip.Addr
}

// TunnelPeers returns the nodes to which the kernel routes pod traffic through Calico's VXLAN
// device. There are none if the node has no such device.
func TunnelPeers() ([]Peer, error) {
	device, err := netlink.LinkByName("vxlan.calico")
	if err != nil {
		return nil, nil
	}
	routes, routesErr := netlink.RouteList(device, ipv4)
	neighbours, neighboursErr := netlink.NeighList(device.Attrs().Index, ipv4)
	forwarding, forwardingErr := netlink.NeighList(device.Attrs().Index, bridge)

	address := func(ip net.IP) netip.Addr { a, _ := netip.AddrFromSlice(ip); return a.Unmap() }
	routed, nodes := map[netip.Addr]bool{}, map[string]netip.Addr{}
	for _, route := range routes {
		routed[address(route.Gw)] = true
	}
	for _, entry := range forwarding {
		nodes[entry.HardwareAddr.String()] = address(entry.IP)
	}
	var peers []Peer
	for _, n := range neighbours {
		if peer := (Peer{address(n.IP), nodes[n.HardwareAddr.String()]}); routed[peer.Tunnel] && peer.Node.IsValid() {
			peers = append(peers, peer)
		}
	}
	return peers, errors.Join(routesErr, neighboursErr, forwardingErr)
}
