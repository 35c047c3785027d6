// Package containerd configures the container runtime, and talks to it over CRI.
//
// The configuration is one whole file, in the format of the installed version. What the runtime
// made of it is then read back over CRI, which is all that the kubelet will see.
package containerd

import (
	_ "embed"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
	"github.com/nodeboot/nodeboot/internal/host/unit"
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
	// Pause is the sandbox image, which must be the one that kubeadm names.
	Pause string
	Proxy proxy.Settings
	spec.Containerd
}

// Service returns the unit, with the files that containerd reads only when it starts.
func (s Settings) Service() (unit.Service, error) {
	config, err := s.config()
	if err != nil {
		return unit.Service{}, err
	}
	return unit.Service{Unit: Unit, Files: []host.File{
		{Path: ConfigFile, Data: config},
		{Path: "/etc/systemd/system/" + Unit, Data: []byte(unitFile)},
		s.Proxy.File("/etc/containerd/proxy.env"),
	}}, nil
}

// LiveFiles returns the files that take effect with no restart: the mirrors, and crictl's settings.
func (s Settings) LiveFiles() ([]host.File, error) {
	files, err := mirrorFiles(s.Mirrors)
	crictl := "# Written by nodeboot.\nruntime-endpoint: " + Endpoint + "\nimage-endpoint: " + Endpoint + "\ntimeout: 10\n"
	return append(files, host.File{Path: "/etc/crictl.yaml", Data: []byte(crictl)}), err
}
