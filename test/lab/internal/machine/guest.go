package machine

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// guestNetwork stands for DHCP. The route gives way to any other, such as that of Vagrant's own interface.
const guestNetwork = `[Match]
MACAddress=%s

[Network]
Address=%s/%d
LinkLocalAddressing=no

[Route]
Gateway=%s
Metric=2048
`

// GuestFiles make a virtual machine the instance. It has its own kernel, so no unit is masked.
func GuestFiles(i vpc.Instance) map[string]File {
	platform := platformFiles(i)
	return map[string]File{
		"/etc/hostname":    platform["/etc/hostname"],
		"/etc/resolv.conf": platform["/etc/resolv.conf"],
		"/etc/environment": platform["/etc/environment"],

		"/etc/systemd/system.conf.d/lab.conf": Text("[Manager]\nDefaultEnvironment=" + strings.Join(Environment(), " ") + "\n"),
		"/etc/systemd/network/10-lab.network": Text(
			fmt.Sprintf(guestNetwork, i.MAC(), i.Address, netip.MustParsePrefix(vpc.CIDR).Bits(), vpc.Gateway)),
		// A DHCP client on another interface would put its own DNS server back.
		"/etc/dhcp/dhclient-enter-hooks.d/lab": Text("make_resolv_conf() { :; }\n"),
	}
}
