package steps

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ecr"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// MachineFiles returns the files of everything below the kubelet, as a machine that has the
// agent's own pins would get them. It looks at no machine.
func (n *Node) MachineFiles() ([]host.File, error) {
	own, err := n.systemFiles()
	return slices.DeleteFunc(append(own, n.userFiles()...), func(f host.File) bool { return f.Absent }), err
}

// systemFiles returns as many of the agent's own files as can be rendered.
func (n *Node) systemFiles() ([]host.File, error) {
	pause := kubeadm.KnownPause(cmp.Or(n.Spec.Kubernetes.Version, spec.KubernetesVersion))
	core, imagesErr := kubeadm.ResolveImages([]string{pause}, kubeadm.Cluster{ImageRepository: n.Spec.Kubernetes.ImageRepository, Extra: n.Spec.Kubernetes.ClusterConfiguration})
	settings := n.runtimeSettings(artifact.ContainerdVersion, core.Pause)

	service, serviceErr := settings.Service()
	live, liveErr := settings.LiveFiles()
	name, nameErr := network.Name{Node: n.Name, Address: n.Instance.PrivateIP}.Files("127.0.0.1 localhost\n")
	modulesFile, modulesErr := kernel.Modules(n.Profile.Modules).File()
	sysctlsFile, sysctlsErr := kernel.Sysctls(n.Profile.Sysctls).File()

	all := slices.Concat(network.Unmanaged(), name, []host.File{modulesFile, sysctlsFile, ecr.Config()}, n.Proxy().Kubelet().Files, service.Files, live)
	return all, errors.Join(imagesErr, serviceErr, liveErr, nameErr, modulesErr, sysctlsErr)
}

// untilJoined returns needs that only a first join has. A member's services start at boot by
// themselves, and a package or a command that fails must not hold up its renewals or its steward.
func (n *Node) untilJoined(needs ...string) []string {
	if mark, err := join.ReadMark(n.View); err == nil && mark.Stage == join.Joined {
		return nil
	}
	return needs
}

// inCluster reports whether this machine has begun to take part in a cluster, by whatever means.
func inCluster(v host.View) bool {
	return slices.ContainsFunc([]string{"/etc/kubernetes/kubelet.conf", "/var/lib/etcd/member"}, v.Exists)
}
