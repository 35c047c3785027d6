package addons

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Names in Calico's manifest.
const (
	CalicoNamespace = "kube-system"
	CalicoConfig    = "calico-config"
	CalicoNode      = "calico-node"

	endpointConfig = "kubernetes-services-endpoint"
)

// CalicoInput changes when anything changes that Calico is rendered from, the manifest aside.
func CalicoInput(c *spec.Cluster, endpoint string) string {
	return Digest(c.Calico, c.Kubernetes.PodCIDR, c.Kubernetes.ImageRepository, Tolerations(c), endpoint)
}

// Calico renders the pod network. Its pods reach the API server at endpoint, a host:port, or
// through its Service if that is empty.
func Calico(ctx context.Context, c *spec.Cluster, source Source, id artifact.ID, endpoint string) ([]Object, error) {
	m, err := load(ctx, source, id)
	if err != nil {
		return nil, err
	}
	config := section(m.object("ConfigMap", CalicoConfig).Object, "data")
	m.expect(config["calico_backend"] == "vxlan", "its backend is not vxlan")
	m.expect(config["veth_mtu"] != nil, "it has no veth_mtu")
	config["veth_mtu"] = strconv.Itoa(c.Calico.MTU) // at 0, each node works it out

	daemonSet := m.object("DaemonSet", CalicoNode)
	configureNode(m, m.container(daemonSet), c.Kubernetes.PodCIDR)
	m.container(m.object("Deployment", "calico-kube-controllers"))
	if err := m.err("Calico 3.31 to 3.33"); err != nil {
		return nil, err
	}

	settings := map[string]string{"mtu": strconv.Itoa(c.Calico.MTU), "endpoint": endpoint}
	daemonSet.restartOn(settings)
	for _, o := range m.objects {
		if p := o.pod(); p != nil {
			p.tolerate(Tolerations(c))
			p.useImages(c.Kubernetes.ImageRepository)
		}
	}
	if endpoint != "" {
		// A connection to the Service that is made before kube-proxy has its rules hangs for 30 s.
		host, port, err := net.SplitHostPort(endpoint)
		if err != nil {
			return nil, fmt.Errorf("the API server's endpoint: %w", err)
		}
		direct := newObject("v1", "ConfigMap", CalicoNamespace, endpointConfig)
		direct.Object["data"] = fields{"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
		m.objects = slices.Insert(m.objects, 0, direct)
	}
	return patchAll(m.objects, c.Calico.Patches, "calico.patches")
}

// configureNode describes the pool. Calico reads these only when it first makes the pool.
func configureNode(m *manifest, node fields, podCIDR string) {
	for _, name := range []string{"CALICO_IPV4POOL_VXLAN", "CALICO_IPV4POOL_IPIP"} {
		m.expect(named(node, "env", name) != nil, "%s doesn't set %s", CalicoNode, name)
	}
	probes := fmt.Sprint(node["livenessProbe"], node["readinessProbe"])
	m.expect(!strings.Contains(probes, "-bird-"), "%s probes BIRD, which doesn't run under VXLAN", CalicoNode)

	// CrossSubnet sends packets bare within a subnet, where EC2's source check drops them.
	setEnv(node, "CALICO_IPV4POOL_VXLAN", "Always")
	setEnv(node, "CALICO_IPV4POOL_IPIP", "Never")
	setEnv(node, "CALICO_IPV4POOL_CIDR", podCIDR)
	// The default takes the first interface found, which may be a second ENI or a VPN's.
	setEnv(node, "IP_AUTODETECTION_METHOD", "kubernetes-internal-ip")
}
