package calico

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// render edits upstream's manifest for a cluster. Calico's pods reach the API server at endpoint,
// or through its Service if that is empty.
func render(ctx context.Context, m *manifest.Upstream, c *spec.Cluster, endpoint string) ([]manifest.Object, error) {
	config := manifest.Section(m.Object("ConfigMap", configName).Object, "data")
	m.Expect(config["calico_backend"] == "vxlan", "its backend is not vxlan")
	m.Expect(config["veth_mtu"] != nil, "it has no veth_mtu")
	config["veth_mtu"] = strconv.Itoa(c.Calico.MTU) // at 0, each node works it out

	daemonSet := m.Object("DaemonSet", nodeName)
	configureNode(m, m.Container(daemonSet), c.Kubernetes.PodCIDR)
	m.Container(m.Object("Deployment", controllersName))
	if err := m.Err(spec.KnownCalico); err != nil {
		return nil, err
	}

	settings := map[string]string{"mtu": strconv.Itoa(c.Calico.MTU), "endpoint": endpoint}
	daemonSet.RestartOn(settings)
	for _, o := range m.Objects {
		if p := o.Pod(); p != nil {
			p.Tolerate(manifest.Tolerations(c, nil))
			p.UseImages(c.Kubernetes)
		}
	}
	if endpoint != "" {
		// A connection to the Service that is made before kube-proxy has its rules hangs for 30 s.
		host, port, err := net.SplitHostPort(endpoint)
		if err != nil {
			return nil, fmt.Errorf("the API server's endpoint: %w", err)
		}
		direct := manifest.New("v1", "ConfigMap", namespace, endpointConfigName)
		direct.Object["data"] = manifest.Fields{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
		m.Objects = slices.Insert(m.Objects, 0, direct)
	}
	return manifest.Patch(ctx, m.Objects, c.Calico.Patches, "calico.patches")
}

// configureNode describes the default IP pool. Calico reads those settings only when it makes the pool.
func configureNode(m *manifest.Upstream, node manifest.Fields, podCIDR string) {
	for _, name := range []string{"CALICO_IPV4POOL_VXLAN", "CALICO_IPV4POOL_IPIP"} {
		m.Expect(manifest.Named(node, "env", name) != nil, "%s doesn't set %s", nodeName, name)
	}
	probes := fmt.Sprint(node["livenessProbe"], node["readinessProbe"])
	m.Expect(!strings.Contains(probes, "-bird-"), "%s probes BIRD, which doesn't run under VXLAN", nodeName)

	// CrossSubnet would skip VXLAN within a subnet, and EC2 drops packets with a pod's source address.
	manifest.SetEnv(node, "CALICO_IPV4POOL_VXLAN", "Always")
	manifest.SetEnv(node, "CALICO_IPV4POOL_IPIP", "Never")
	manifest.SetEnv(node, "CALICO_IPV4POOL_CIDR", podCIDR)
	// The default takes the first interface found, which may be a second ENI or a VPN's.
	manifest.SetEnv(node, "IP_AUTODETECTION_METHOD", "kubernetes-internal-ip")
	// The default misses enX0, as Xen instances name their interface, and Felix then assumes an MTU of 1460.
	manifest.SetEnv(node, "FELIX_MTUIFACEPATTERN", "^(en|eth).*")
}
