package distro

import "github.com/nodeboot/nodeboot/internal/host"

// ForgetMachine removes what would make every copy of this disk the same machine. Each is made
// anew at the next boot. cloud-init renews the SSH host keys by itself, for a new instance ID.
func ForgetMachine(m *host.Machine) error {
	return m.Write(
		// Empty rather than missing, which systemd would take for a first boot, and apply presets.
		host.File{Path: "/etc/machine-id", Mode: 0o444},
		host.File{Path: "/var/lib/dbus/machine-id", Absent: true},
		host.File{Path: "/var/lib/systemd/random-seed", Absent: true},
		host.File{Path: "/var/lib/systemd/credential.secret", Absent: true},
		host.File{Path: "/var/lib/containerd/io.containerd.grpc.v1.introspection/uuid", Absent: true},
	)
}
