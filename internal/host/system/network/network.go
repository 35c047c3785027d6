// Package network is the node's place on the network: its primary interface, its name, its resolver,
// the links that belong to Calico, and the rules that keep pods from IMDS.
package network

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Linux's address families. Package netlink names them only when it is built for Linux.
const ipv4, bridge = 2, 7

// Primary is the interface that holds the instance's private address.
type Primary struct {
	Interface string
	Address   netip.Addr
	MTU       int
}

func (p Primary) String() string { return fmt.Sprintf("%s %s, MTU %d", p.Interface, p.Address, p.MTU) }

// Find asks the kernel which interface holds an address. The default route would mislead on an
// instance with a second interface or a VPN.
func Find(address netip.Addr) (Primary, error) {
	addresses, err := netlink.AddrList(nil, ipv4)
	if err != nil {
		return Primary{}, fmt.Errorf("list this machine's addresses: %w", err)
	}
	for _, a := range addresses {
		if !a.IP.Equal(address.AsSlice()) {
			continue
		}
		link, err := netlink.LinkByIndex(a.LinkIndex)
		if err != nil {
			return Primary{}, fmt.Errorf("look at the interface of %s: %w", address, err)
		}
		if attrs := link.Attrs(); attrs.Flags&net.FlagUp != 0 {
			return Primary{Interface: attrs.Name, Address: address, MTU: attrs.MTU}, nil
		}
	}
	return Primary{}, fault.Wait("an interface that is up with this instance's address, %s", address).Hint("see what DHCP gave: ip address")
}

// CheckRanges refuses a pod or service range that overlaps the VPC, whose hosts it would hide.
func CheckRanges(k spec.Kubernetes, vpc []netip.Prefix) error {
	for _, r := range []struct{ field, cidr string }{{"podCIDR", k.PodCIDR}, {"serviceCIDR", k.ServiceCIDR}} {
		prefix, err := netip.ParsePrefix(r.cidr)
		if err != nil {
			return fault.Fail("kubernetes.%s: %w", r.field, err)
		}
		for _, block := range vpc {
			if prefix.Overlaps(block) {
				return fault.Fail("kubernetes.%s %s overlaps the VPC's range %s", r.field, prefix, block).
					Hint("choose a range outside the VPC, and publish the spec again")
			}
		}
	}
	return nil
}
