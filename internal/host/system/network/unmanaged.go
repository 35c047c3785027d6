package network

import (
	"context"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Unmanaged returns the files that keep systemd-networkd and NetworkManager off Calico's links
// and routes. Both are written, whichever runs today.
func Unmanaged() []host.File {
	const header = "# Written by nodeboot: these belong to the pod network.\n"
	links := []string{"cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"}
	return []host.File{{
		// The first file that matches a link wins, so this one sorts before any other.
		Path: "/etc/systemd/network/00-nodeboot-calico.network",
		Data: []byte(header + "[Match]\nName=" + strings.Join(links, " ") + "\n\n[Link]\nUnmanaged=yes\n"),
	}, {
		Path: "/etc/systemd/networkd.conf.d/nodeboot.conf",
		Data: []byte(header + "[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n"),
	}, {
		Path: "/etc/NetworkManager/conf.d/nodeboot-calico.conf",
		Data: []byte(header + "[keyfile]\nunmanaged-devices+=interface-name:" + strings.Join(links, ";interface-name:") + "\n"),
	}}
}

// CheckUnmanaged finds which of those files the machine lacks.
func CheckUnmanaged(_ context.Context, v host.View) (engine.Finding, error) {
	changes, err := host.Diff(v, Unmanaged()...)
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(unmanage)}, err
}

// unmanage writes those files, and has a running network manager read them. It never restarts
// one, which would drop the very routes that the files protect.
func unmanage(ctx context.Context, m *host.Machine) error {
	if err := m.Write(Unmanaged()...); err != nil {
		return err
	}
	for _, manager := range []struct {
		unit   string
		reread host.Command
	}{
		{"systemd-networkd.service", host.Command{Name: "networkctl", Args: []string{"reload"}}},
		{"NetworkManager.service", host.Command{Name: "nmcli", Args: []string{"general", "reload", "conf"}}},
	} {
		state, err := m.Unit(ctx, manager.unit)
		if err == nil && state.Running() {
			_, err = m.RunCommand(ctx, manager.reread)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
