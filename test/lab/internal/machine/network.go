package machine

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const bridgeName = "vpc"

// CreateBridge sets up the caller's network namespace, which must be new, as the lab's VPC.
func CreateBridge() error {
	links, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer links.Close()
	// Without an address of its own, a bridge takes one from its ports, and so changes it.
	mac := vpc.Instance{Address: netip.MustParseAddr(vpc.Gateway)}.MAC()
	if err := links.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName, MTU: vpc.MTU, HardwareAddr: mac}}); err != nil {
		return err
	}
	if err := configure(links, bridgeName, vpc.Gateway); err != nil {
		return err
	}
	// A router with no way out refuses packets for the internet at once. A host would drop them in silence.
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

func portName(i vpc.Instance) string {
	return "v" + i.ID[len(i.ID)-12:]
}

// plugIn gives the process's network namespace its eth0, as DHCP would leave it.
func plugIn(i vpc.Instance, pid int) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	namespace, err := netns.GetFromPid(pid)
	if err != nil {
		return err
	}
	defer func() { _ = namespace.Close() }()
	if err := netlink.LinkAdd(&netlink.Veth{
		LinkAttrs: netlink.LinkAttrs{Name: portName(i), MTU: vpc.MTU, MasterIndex: bridge.Attrs().Index, Flags: net.FlagUp},
		PeerName:  "eth0", PeerHardwareAddr: i.MAC(), PeerNamespace: netlink.NsFd(namespace),
	}); err != nil {
		return err
	}
	links, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer links.Close()
	if err := configure(links, "eth0", i.Address.String()); err != nil {
		return err
	}
	return links.RouteAdd(&netlink.Route{Gw: net.ParseIP(vpc.Gateway)})
}

// configure gives a link an address in the VPC, and brings it and the loopback up.
func configure(links *netlink.Handle, name, address string) error {
	loopback, err := links.LinkByName("lo")
	if err != nil {
		return err
	}
	link, err := links.LinkByName(name)
	if err != nil {
		return err
	}
	mask := net.CIDRMask(netip.MustParsePrefix(vpc.CIDR).Bits(), 32)
	return errors.Join(
		links.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: mask}}),
		links.LinkSetUp(link),
		links.LinkSetUp(loopback),
	)
}

// unplug doesn't wait for the kernel, which takes its time over a dead namespace's links.
func unplug(i vpc.Instance) error {
	port, err := netlink.LinkByName(portName(i))
	if err == nil {
		err = netlink.LinkDel(port)
	}
	if errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}
