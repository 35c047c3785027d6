package node

import (
	"cmp"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/disks"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/secret"
	"github.com/nodeboot/nodeboot/internal/node/shutdown"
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
// agent's own versions, in order of path. It looks at no machine: a worker's join data is made up,
// and what comes from SSM is masked.
func (c Config) Files() ([]host.File, error) {
	system, systemErr := c.SystemFiles()
	settings := c.Kubelet(kubelet.Machine{CPUs: 2, MemoryMiB: 4096, ResolvConf: "/etc/resolv.conf"})
	service, serviceErr := settings.Service()
	registration, registrationErr := settings.Registration()
	startup, startupErr := settings.Startup()
	graceful, gracefulErr := settings.ShutdownFiles()
	config, configErr := c.Joiner().SampleConfig(c.kubernetesVersion())
	user, userErr := secret.Masked(secret.FromSpec(c.Profile.Files))

	all := slices.Concat(system, user, service.Files, registration, graceful, shutdown.Service().Files, c.KubeadmPatches(c.kubernetesVersion()),
		c.APIServerFiles(), []host.File{startup, config, state.Guard()})
	all = slices.DeleteFunc(all, func(f host.File) bool { return f.Absent })
	slices.SortStableFunc(all, func(a, b host.File) int { return strings.Compare(a.Path, b.Path) })
	// A file of the profile may be one of kubeadm's patches too.
	all = slices.CompactFunc(all, func(a, b host.File) bool { return a.Path == b.Path && path.Dir(a.Path) == PatchDir })
	return all, errors.Join(systemErr, serviceErr, registrationErr, startupErr, gracefulErr, configErr, userErr)
}

// SystemFiles returns the agent's own files for the operating system and containerd. After an
// error it still returns those that could be rendered.
func (c Config) SystemFiles() ([]host.File, error) {
	images, imagesErr := kubeadm.ResolveImages([]string{kubeadm.KnownPause(c.kubernetesVersion())}, c.Kubeadm())
	runtime := c.Containerd(artifact.Containerd().ID.Version, images.Pause)

	service, serviceErr := runtime.Service()
	templates, templatesErr := containerd.MirrorFiles(c.Profile.Containerd.Mirrors)
	mirrors, mirrorsErr := secret.Masked(templates)
	name, nameErr := c.Hostname().Files("127.0.0.1 localhost\n")
	modules, modulesErr := kernel.Modules(c.Profile.Modules).File()
	sysctls, sysctlsErr := c.Sysctls().Files()
	var block network.IMDSBlock
	if !c.PodsReachIMDS() {
		block.Addresses = imds.WellKnown()
	}

	all := slices.Concat(network.Unmanaged(), block.Files(), name, sysctls, []host.File{modules, ecr.Config()}, c.Proxy().Kubelet().Files,
		service.Files, containerd.LiveFiles(), mirrors, disks.Files(c.Profile.Disks))
	return all, errors.Join(imagesErr, serviceErr, templatesErr, mirrorsErr, nameErr, modulesErr, sysctlsErr)
}

// UserFiles returns the profile's own files, less containerd's drop-ins, which are written with
// the rest of its configuration so that it restarts for them.
func (c Config) UserFiles() []secret.Template {
	return slices.DeleteFunc(secret.FromSpec(c.Profile.Files), func(t secret.Template) bool { return containerd.IsDropIn(t.Path) })
}

func (c Config) kubernetesVersion() string {
	return cmp.Or(c.Spec.Kubernetes.Version, spec.KubernetesVersion)
}
