package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const kubeadmPatchDir = "/etc/kubernetes/nodeboot/patches"

// joinCluster makes the machine a node: as "control-plane" it founds the cluster or joins it, as
// "join" it joins as a worker, and as either it adopts a node that is there already.
func joinCluster(n *Node) engine.Step {
	member := n.membership()
	return engine.Step{
		Name:     n.Joined(),
		Needs:    []string{"kubelet", "in-service", "clock"},
		Mode:     engine.Duty,
		Every:    15 * time.Second,
		Patience: time.Second,
		Check:    member.Check,
		Apply: func(ctx context.Context, m *host.Machine) (err error) {
			if member.Cluster.Version, err = artifact.Kubeadm("").Installed(ctx, m); err != nil {
				return err
			}
			return member.Apply(ctx, m)
		},
	}
}

// membership leaves the Kubernetes version unset, as that is the installed kubeadm's.
func (n *Node) membership() *join.Node {
	k := n.Spec.Kubernetes
	member := &join.Node{
		Node: kubeadm.Node{
			Name: n.Name, Address: n.Instance.PrivateIP, CRISocket: containerd.Endpoint, IgnorePreflightErrors: k.IgnorePreflightErrors,
		},
		Instance: n.Instance.ID, ProviderID: n.Instance.ProviderID(), ClusterID: n.ClusterID,
		ControlPlane: n.ControlPlane(), Adopt: n.Spec.Adopt,
		Cluster: kubeadm.Cluster{
			Name: n.Spec.Name, Endpoint: k.Endpoint, PodCIDR: k.PodCIDR, ServiceCIDR: k.ServiceCIDR, CertSANs: k.CertSANs,
			ImageRepository: k.ImageRepository, Extra: k.ClusterConfiguration, KubeProxy: k.KubeProxy,
		},
		Rendezvous: join.InSSM(n.Cluster, n.ControlPlane(), rendezvous.Candidate{
			Member:     rendezvous.Member{Instance: n.Instance.ID, Address: n.Instance.PrivateIP, Name: n.Name},
			Adopt:      n.Spec.Adopt,
			Terminated: n.EC2.Terminated,
		}),
		Network:  &join.Direct{},
		StopPods: join.RemovePods,
	}
	if n.ControlPlane() {
		member.PatchDir = kubeadmPatchDir
		member.Patches = []host.File{{Path: kubeadmPatchDir + "/corednsdeployment+json.json", Data: addons.CoreDNSPatch(n.Spec)}}
	}
	return member
}

// ClusterFiles returns the kubelet's and kubeadm's files for a machine with 2 CPUs and 4 GiB that
// founds the cluster, or joins it as a worker with made-up join data.
func (n *Node) ClusterFiles(version string) ([]host.File, error) {
	settings, member := n.kubeletSettings(2, 4096, "/etc/resolv.conf"), n.membership()
	service, err := settings.Service()
	if err != nil {
		return nil, err
	}
	files, err := settings.Registration()
	if err != nil {
		return nil, err
	}
	member.Cluster.Version = version
	config, err := member.SampleConfig()
	return append(append(service.Files, files...), append(member.Patches, config)...), err
}
