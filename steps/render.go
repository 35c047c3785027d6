package steps

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Sample returns a made-up instance of a profile. It reaches nothing, and serves only to render.
func Sample(v host.View, cluster *spec.Cluster, profile spec.Profile) (*Node, error) {
	instance := imds.Instance{
		ID: "i-0123456789abcdef0", Region: "us-east-1", Zone: "us-east-1a", Type: "t3.medium",
		PrivateIP: netip.MustParseAddr("10.0.0.10"), VPCCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")},
	}
	tags := map[string]string{strings.TrimPrefix(profile.NodeName, spec.NameFromTag): "sample"}
	name, err := identity.NodeName(profile.NodeName, ec2.Instance{ID: instance.ID, PrivateDNS: "ip-10-0-0-10.ec2.internal", Tags: tags})
	return &Node{Spec: cluster, Profile: profile, Instance: instance, Name: name, ClusterID: "sample", View: v}, err
}

// Files returns every file that the steps would write on a fresh machine, by path.
func (n *Node) Files() ([]host.File, error) {
	machine, machineErr := n.MachineFiles()
	cluster, clusterErr := n.ClusterFiles(cmp.Or(n.Spec.Kubernetes.Version, spec.KubernetesVersion))
	all := slices.Concat(machine, cluster, []host.File{join.Guard()})
	all = slices.DeleteFunc(all, func(f host.File) bool { return f.Absent })
	slices.SortFunc(all, func(a, b host.File) int { return strings.Compare(a.Path, b.Path) })
	return all, errors.Join(machineErr, clusterErr)
}

// Addons returns, as YAML, the objects that the steward would apply.
func (n *Node) Addons(ctx context.Context) ([]byte, error) {
	endpoint := cmp.Or(n.Spec.Kubernetes.Endpoint, netip.AddrPortFrom(n.Instance.PrivateIP, kubeadm.APIPort).String())
	return addons.Render(ctx, n.Spec, artifact.Inventory{}, n.Artifacts(), endpoint)
}
