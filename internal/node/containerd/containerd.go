// Package containerd configures the container runtime, and talks to it over CRI.
//
// The configuration is one whole file, in the format of the installed version. The result is then
// checked over CRI, because that is how the kubelet sees the runtime.
package containerd

import (
	"bytes"
	_ "embed"
	"path/filepath"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/node/secret"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// Unit is containerd's systemd unit.
	Unit = "containerd.service"
	// Socket is where containerd serves CRI.
	Socket = "/run/containerd/containerd.sock"
	// Endpoint is Socket as the kubelet, kubeadm and crictl spell it.
	Endpoint = "unix://" + Socket
	// ConfigFile is the one file that holds containerd's settings.
	ConfigFile = "/etc/containerd/config.toml"

	header = "# Written by nodeboot. Change it through containerd in the cluster's spec.\n"
)

//go:embed containerd.service
var unitFile string

// Settings is all that containerd's files are rendered from.
type Settings struct {
	// Version is the installed containerd's, such as "v2.3.7".
	Version string
	// Packaged says that it is a distribution's build, whose defaults may not be upstream's.
	Packaged bool
	// Pause is the sandbox image, which must be the one that kubeadm names.
	Pause string
	Proxy proxy.Settings
	spec.Containerd
	// DropIns are those of the profile's files for which [IsDropIn] holds.
	DropIns []host.File

	// noImports leaves the import of drop-ins out of config.toml.
	noImports bool
}

// Service returns the unit, with the files that containerd reads only when it starts.
func (s Settings) Service() (unit.Service, error) {
	config, err := s.config()
	if err != nil {
		return unit.Service{}, err
	}
	file := host.File{Path: ConfigFile, Data: config}.PrivateIfSecret()
	if newestFormat(s.Version) == 2 && slices.ContainsFunc(s.DropIns, func(f host.File) bool { return f.Secret }) {
		file.Secret, file.Mode = true, 0o600 // for 1.7 it holds the drop-ins' settings
	}
	return unit.Service{Unit: Unit, Files: append([]host.File{
		file,
		{Path: "/etc/systemd/system/" + Unit, Data: []byte(unitFile)},
		s.Proxy.File("/etc/containerd/proxy.env"),
	}, s.DropIns...)}, nil
}

// serviceOn is Service for a machine. If config.toml lacks only the import of drop-ins and there
// are none, it stays as it is, since adding the import would restart containerd to no effect.
func (s Settings) serviceOn(v host.View) (unit.Service, error) {
	if found, _ := filepath.Glob(v.Path(dropIns)); len(found) == 0 && len(s.DropIns) == 0 {
		s.noImports = true
		have, readErr := v.ReadFile(ConfigFile)
		want, err := s.config()
		s.noImports = readErr == nil && err == nil && bytes.Equal(have, want)
	}
	return s.Service()
}

// Templates returns the files of containerd that may need SSM: a profile's mirrors, and its drop-ins.
func Templates(n spec.NodeSettings) ([]secret.Template, error) {
	mirrors, err := MirrorFiles(n.Containerd.Mirrors)
	dropIns := slices.DeleteFunc(secret.FromSpec(n.Files), func(t secret.Template) bool { return !IsDropIn(t.Path) })
	return append(mirrors, dropIns...), err
}

// limits replaces systemd's soft limit of 1,024 open files, which containers would inherit. It is
// a drop-in with an early name, so that a user's own drop-in overrides it.
const limits = `# Written by nodeboot.
[Service]
LimitNOFILE=65536:1048576
`

// LiveFiles returns the files that are the same on every node, and are no reason to restart
// containerd: crictl's settings, and resource limits, which apply from its next start.
func LiveFiles() []host.File {
	crictl := "# Written by nodeboot.\nruntime-endpoint: " + Endpoint + "\nimage-endpoint: " + Endpoint + "\ntimeout: 10\n"
	return []host.File{
		{Path: "/etc/crictl.yaml", Data: []byte(crictl)},
		{Path: "/etc/systemd/system/" + Unit + ".d/00-nodeboot-limits.conf", Data: []byte(limits)},
	}
}
