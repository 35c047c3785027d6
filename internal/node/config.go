// Package node works out one node's settings from the spec and the instance. The packages below it
// are what a node does to itself; none of them knows of the steward's work.
package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/host/system/proxy"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Config is what the user asked of one node, and what was discovered about it. It never changes: a
// new spec gives a new Config.
type Config struct {
	Spec    *spec.Cluster
	Profile spec.Profile
	// Infrastructure holds defaults under the spec.
	Infrastructure rendezvous.Infrastructure
	// CoreDNSPatch is the one thing that the add-ons ask of kubeadm: a JSON patch to CoreDNS's Deployment.
	CoreDNSPatch []byte
	// Versions are what the node is to install: the cluster's before it has joined, and its order's
	// during a turn. At other times they are empty, and the node keeps what it has.
	Versions revision.Versions
	// Permits names the programs that the node may restart now, as it may during its turn.
	Permits []string

	Instance imds.Instance
	// Karpenter says that Karpenter launched the instance. A node that has joined doesn't know while AWS is unreachable.
	Karpenter bool
	// Name is that of the Kubernetes Node.
	Name      string
	ClusterID string
}

// ControlPlane reports whether this node is one.
func (c Config) ControlPlane() bool { return c.Profile.Role == spec.ControlPlane }

// Member returns this control plane as the others know it in SSM.
func (c Config) Member() rendezvous.Member {
	return rendezvous.Member{Instance: c.Instance.ID, Address: c.Instance.PrivateIP, Name: c.Name}
}

// Backup returns the spec's settings for backups, over the infrastructure's, and whether there are any.
func (c Config) Backup() (spec.Backup, bool) {
	b := c.Spec.Backup
	b.Bucket, b.Owner = cmp.Or(b.Bucket, c.Infrastructure.BackupBucket), cmp.Or(b.Owner, c.Instance.Account)
	return b, b.Enabled && b.Bucket != ""
}

// PodsReachIMDS reports whether the user has asked that pods may use the node's role: in the spec, or
// else by a pool's hop limit.
func (c Config) PodsReachIMDS() bool {
	if c.Profile.PodIMDS != "" {
		return c.Profile.PodIMDS == spec.AllowIMDS
	}
	return slices.Contains(c.Infrastructure.PodIMDSProfiles, c.Profile.Name)
}

// Proxy returns the profile's HTTP proxy, which this node and its VPC bypass.
func (c Config) Proxy() proxy.Settings {
	direct := []string{c.Name}
	if c.Instance.PrivateIP.IsValid() {
		direct = append(direct, c.Instance.PrivateIP.String())
	}
	for _, block := range c.Instance.VPCCIDRs {
		direct = append(direct, block.String())
	}
	return proxy.New(c.Profile.Proxy, c.Spec.Kubernetes, direct...)
}

// Addresses returns the hosts, with or without a scheme and a path, that the spec has this node itself connect to.
func (c Config) Addresses() []string {
	k := c.Spec.Kubernetes
	addresses := []string{k.Endpoint, k.ImageRepository, c.Spec.Artifacts.Mirror, c.Profile.Proxy.HTTP, c.Profile.Proxy.HTTPS}
	for registry, mirrors := range c.Profile.Containerd.Mirrors {
		addresses = append(addresses, registry)
		for _, mirror := range mirrors {
			addresses = append(addresses, mirror.URL)
		}
	}
	return slices.AppendSeq(addresses, maps.Values(k.ImagePrefixes))
}

// Artifacts returns where this node's downloads come from.
func (c Config) Artifacts(v host.View) artifact.Downloader {
	return artifact.Downloader{Root: v.Path("/"), Mirror: c.Spec.Artifacts.Mirror, Pins: c.Spec.Artifacts.SHA256, Proxy: c.Proxy().Func()}
}

// Hostname returns the name that the machine should have.
func (c Config) Hostname() network.Name {
	return network.Name{Node: c.Name, Address: c.Instance.PrivateIP}
}

// Sysctls returns the profile's kernel settings, over those that its kubelet won't set itself.
func (c Config) Sysctls() kernel.Sysctls {
	if c.Profile.Kubelet.ProtectsKernelDefaults() {
		return kernel.KubeletDefaults().With(c.Profile.Sysctls)
	}
	return c.Profile.Sysctls
}

// Containerd returns the runtime's settings, for a version of containerd and a pause image.
func (c Config) Containerd(version, pause string) containerd.Settings {
	return containerd.Settings{Version: version, Pause: pause, Proxy: c.Proxy(), Containerd: c.Profile.Containerd}
}

// InstalledContainerd returns the runtime's settings for the containerd and the kubeadm that are
// installed. It fails if they can't be rendered for that containerd.
func (c Config) InstalledContainerd(ctx context.Context, v host.View) (containerd.Settings, error) {
	images, err := c.Images(ctx, v)
	if err != nil {
		return containerd.Settings{}, err
	}
	version, err := artifact.Containerd().Installed(ctx, v)
	if err != nil {
		return containerd.Settings{}, err
	}
	settings := c.Containerd(version, images.Pause)
	settings.Packaged = !strings.HasPrefix(artifact.Containerd().Find(v), "/usr/local/")
	_, err = settings.Service()
	return settings, err
}

// Kubelet returns the kubelet's settings on a machine.
func (c Config) Kubelet(m kubelet.Machine) kubelet.Settings {
	s := kubelet.Settings{
		Kubelet: kubeadm.Kubelet{
			ProviderID: c.Instance.ProviderID(), CRISocket: containerd.Endpoint, ResolvConf: m.ResolvConf,
			CPUs: m.CPUs, MemoryMiB: m.MemoryMiB, ControlPlane: c.ControlPlane(), Flags: ecr.KubeletArgs(), Extra: c.Profile.Kubelet.Config,
		},
		NodeName: c.Name,
		Address:  c.Instance.PrivateIP,
		Labels: map[string]string{
			corev1.LabelTopologyRegion:     c.Instance.Region,
			corev1.LabelTopologyZone:       c.Instance.Zone,
			corev1.LabelInstanceTypeStable: c.Instance.Type,
		},
	}
	maps.Copy(s.Flags, c.Profile.Kubelet.ExtraArgs)
	maps.Copy(s.Labels, c.Profile.Labels)
	s.Taints, s.StartupTaints = nodeTaints(c.Profile.Taints), nodeTaints(c.Profile.StartupTaints)
	if c.Karpenter {
		s.StartupTaints = append(s.StartupTaints, nodeTaint(spec.KarpenterUnregistered()))
	}
	own := corev1.Taint{Key: kubeadm.ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	if c.ControlPlane() && !slices.ContainsFunc(s.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&own) }) {
		s.Taints = append(s.Taints, own)
	}
	return s
}

func nodeTaints(taints []spec.Taint) (all []corev1.Taint) {
	for _, t := range taints {
		all = append(all, nodeTaint(t))
	}
	return all
}

func nodeTaint(t spec.Taint) corev1.Taint {
	return corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)}
}
