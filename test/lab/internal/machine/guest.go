package machine

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// guestNetwork configures what DHCP would. The default route has a high metric,
// so that any other wins, such as that of Vagrant's own interface.
const guestNetwork = `[Match]
MACAddress=%s

[Network]
Address=%s/%d
LinkLocalAddressing=no

[Route]
Gateway=%s
Metric=2048
`

// GuestFiles returns the files that give a virtual machine the instance's name and
// address. A virtual machine has its own kernel, so they mask no unit.
func GuestFiles(i vpc.Instance) map[string]File {
	platform := platformFiles(i)
	return map[string]File{
		"/etc/hostname":    platform["/etc/hostname"],
		"/etc/resolv.conf": platform["/etc/resolv.conf"],
		"/etc/environment": platform["/etc/environment"],

		"/etc/systemd/system.conf.d/lab.conf": Text("[Manager]\nDefaultEnvironment=" + strings.Join(Environment(i), " ") + "\n"),
		"/etc/systemd/network/10-lab.network": Text(
			fmt.Sprintf(guestNetwork, i.MAC(), i.Address, netip.MustParsePrefix(vpc.CIDR).Bits(), vpc.Gateway)),
		// A DHCP client on another interface would put its own DNS server back.
		"/etc/dhcp/dhclient-enter-hooks.d/lab": Text("make_resolv_conf() { :; }\n"),
	}
}
