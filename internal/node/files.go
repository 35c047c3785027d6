package node

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Sample returns the Config of a made-up instance of a profile, for rendering.
func Sample(cluster *spec.Cluster, profile spec.Profile) (Config, error) {
	instance := imds.Instance{
		ID: "i-0123456789abcdef0", Region: "us-east-1", Zone: "us-east-1a", Type: "t3.medium",
		PrivateIP: netip.MustParseAddr("10.0.0.10"), VPCCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")},
	}
	tags := map[string]string{strings.TrimPrefix(profile.NodeName, spec.NameFromTag): "sample"}
	name, err := ec2.Instance{ID: instance.ID, PrivateDNS: "ip-10-0-0-10.ec2.internal", Tags: tags}.NodeName(profile.NodeName)
	return Config{Spec: cluster, Profile: profile, Instance: instance, Name: name, ClusterID: "sample"}, err
}

// Files returns every file that the steps would write on a fresh machine with 2 CPUs, 4 GiB and the
// agent's own versions, in order of path. It looks at no machine, and a worker's join data is made up.
func (c Config) Files() ([]host.File, error) {
	system, systemErr := c.SystemFiles()
	settings := c.Kubelet(kubelet.Machine{CPUs: 2, MemoryMiB: 4096, ResolvConf: "/etc/resolv.conf"})
	service, serviceErr := settings.Service()
	registration, registrationErr := settings.Registration()
	joiner := c.Joiner()
	config, configErr := joiner.SampleConfig(c.kubernetesVersion())

	all := slices.Concat(system, c.UserFiles(), service.Files, registration, joiner.Patches, []host.File{config, state.Guard()})
	all = slices.DeleteFunc(all, func(f host.File) bool { return f.Absent })
	slices.SortFunc(all, func(a, b host.File) int { return strings.Compare(a.Path, b.Path) })
	return all, errors.Join(systemErr, serviceErr, registrationErr, configErr)
}

// SystemFiles returns the agent's own files for the operating system and containerd. After an
// error it still returns those that could be rendered.
func (c Config) SystemFiles() ([]host.File, error) {
	images, imagesErr := kubeadm.ResolveImages([]string{kubeadm.KnownPause(c.kubernetesVersion())}, c.Kubeadm())
	runtime := c.Containerd(artifact.ContainerdVersion, images.Pause)

	service, serviceErr := runtime.Service()
	live, liveErr := runtime.LiveFiles()
	name, nameErr := c.Hostname().Files("127.0.0.1 localhost\n")
	modules, modulesErr := kernel.Modules(c.Profile.Modules).File()
	sysctls, sysctlsErr := kernel.Sysctls(c.Profile.Sysctls).File()

	all := slices.Concat(network.Unmanaged(), name, []host.File{modules, sysctls, ecr.Config()}, c.Proxy().Kubelet().Files, service.Files, live)
	return all, errors.Join(imagesErr, serviceErr, liveErr, nameErr, modulesErr, sysctlsErr)
}

// UserFiles returns the profile's own files.
func (c Config) UserFiles() []host.File {
	var files []host.File
	for _, f := range c.Profile.Files {
		files = append(files, host.File{Path: f.Path, Data: []byte(f.Content), Mode: f.Mode})
	}
	return files
}

func (c Config) kubernetesVersion() string {
	return cmp.Or(c.Spec.Kubernetes.Version, spec.KubernetesVersion)
}
