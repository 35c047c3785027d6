package main

import (
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
)

// These are Calico's own defaults.
const (
	tunnelName     = "vxlan.calico"
	tunnelID       = 4096
	tunnelPort     = 4789
	tunnelOverhead = 50

	// ownRoutes marks the routes that are made here.
	ownRoutes netlink.RouteProtocol = 80
)

// tunnelMAC is the MAC address of the VXLAN device on the node that has the block.
// The device's IP address is the block's first. As both follow from the block,
// nodes need not publish them.
func tunnelMAC(block netip.Prefix) net.HardwareAddr {
	return append(net.HardwareAddr{0x66, 0x00}, block.Addr().AsSlice()...)
}

// ensureTunnel returns this node's VXLAN device, configured and up. It reuses the
// device of an earlier container, so that a restart interrupts no traffic.
func ensureTunnel(block netip.Prefix, mtu int) (netlink.Link, error) {
	err := netlink.LinkAdd(&netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: tunnelName}, VxlanId: tunnelID, Port: tunnelPort})
	if err != nil && !errors.Is(err, syscall.EEXIST) {
		return nil, err
	}
	tunnel, err := netlink.LinkByName(tunnelName)
	if err != nil {
		return nil, err
	}
	// Setting the MAC address flushes the device's neighbours, even if it is the same.
	if mac := tunnelMAC(block); tunnel.Attrs().HardwareAddr.String() != mac.String() {
		if err := netlink.LinkSetHardwareAddr(tunnel, mac); err != nil {
			return nil, err
		}
	}
	// A Node that registers again may get another block.
	addresses, err := netlink.AddrList(tunnel, netlink.FAMILY_V4)
	own := netlink.NewIPNet(block.Addr().AsSlice())
	for _, address := range addresses {
		if !address.IP.Equal(own.IP) {
			err = errors.Join(err, netlink.AddrDel(tunnel, &address))
		}
	}
	return tunnel, errors.Join(err,
		netlink.LinkSetMTU(tunnel, mtu),
		netlink.AddrReplace(tunnel, &netlink.Addr{IPNet: own}),
		netlink.LinkSetUp(tunnel),
	)
}

// checkTunnel says nothing of whether packets arrive. Neither does Felix's probe.
func checkTunnel() error {
	tunnel, err := netlink.LinkByName(tunnelName)
	if err != nil {
		return fmt.Errorf("%s: %w", tunnelName, err)
	}
	if tunnel.Attrs().Flags&net.FlagUp == 0 {
		return fmt.Errorf("%s is down", tunnelName)
	}
	return nil
}

// routeBlocks sends each block through the tunnel to the node at the given address,
// and removes the routes of all other blocks.
func routeBlocks(tunnel netlink.Link, peers map[netip.Prefix]net.IP) error {
	for block, address := range peers {
		if err := routeBlock(tunnel.Attrs().Index, block, address); err != nil {
			// Tests make Nodes with odd addresses. One of those must not cut off the rest.
			log.Printf("no route to %s at %s: %v", block, address, err)
		}
	}
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Protocol: ownRoutes}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return fmt.Errorf("list routes: %w", err)
	}
	// Neighbour and forwarding entries stay: without a route nothing uses them, and the block's next node replaces them.
	for _, route := range routes {
		if block, _ := netip.ParsePrefix(route.Dst.String()); peers[block] != nil {
			continue
		}
		if err := netlink.RouteDel(&route); err != nil {
			return fmt.Errorf("remove the route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

// routeBlock makes the three entries that Felix makes for another node: its VXLAN
// device's MAC address, the node behind that MAC address, and the route.
func routeBlock(tunnel int, block netip.Prefix, address net.IP) error {
	gateway, mac := net.IP(block.Addr().AsSlice()), tunnelMAC(block)
	return errors.Join(
		netlink.NeighSet(&netlink.Neigh{LinkIndex: tunnel, State: netlink.NUD_PERMANENT, IP: gateway, HardwareAddr: mac}),
		netlink.NeighSet(&netlink.Neigh{
			LinkIndex: tunnel, State: netlink.NUD_PERMANENT, Family: syscall.AF_BRIDGE, Flags: netlink.NTF_SELF, IP: address, HardwareAddr: mac,
		}),
		netlink.RouteReplace(&netlink.Route{
			LinkIndex: tunnel, Gw: gateway, Flags: int(netlink.FLAG_ONLINK), Protocol: ownRoutes,
			Dst: &net.IPNet{IP: gateway, Mask: net.CIDRMask(block.Bits(), 32)},
		}),
	)
}
