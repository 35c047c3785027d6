// Package kubeadm renders the configuration of kubeadm (v1beta4), the kubelet and kube-proxy from
// their upstream types, and runs kubeadm's phases. It serves Kubernetes 1.31 to 1.37.
//
// Rendering is pure: the same input gives the same bytes, on any machine.
package kubeadm

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

// APIPort is where every control plane's API server listens.
const APIPort = 6443

// Settings holds what all nodes of a cluster have in common.
type Settings struct {
	Name string
	// Version is a full Kubernetes version, with or without its v.
	Version string
	// Endpoint is the load balancer as host:port, or empty for a single control plane.
	Endpoint             string
	PodCIDR, ServiceCIDR string
	CertSANs             []string
	// ImageRepository has kubeadm's images. DNSRepository, if set, has CoreDNS's instead.
	ImageRepository, DNSRepository string
	// Extra is merged over the ClusterConfiguration, and KubeProxy over the KubeProxyConfiguration.
	Extra, KubeProxy Fields
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1beta4.SchemeGroupVersion.String(), Kind: kind}
}

// Configuration renders the ClusterConfiguration.
func (s Settings) Configuration() ([]byte, error) {
	return document(v1beta4.ClusterConfiguration{
		TypeMeta:             typeMeta("ClusterConfiguration"),
		ClusterName:          s.Name,
		KubernetesVersion:    "v" + strings.TrimPrefix(s.Version, "v"),
		ControlPlaneEndpoint: s.Endpoint,
		ImageRepository:      s.ImageRepository,
		Networking:           v1beta4.Networking{PodSubnet: s.PodCIDR, ServiceSubnet: s.ServiceCIDR},
		APIServer: v1beta4.APIServer{
			// The loopback names serve a Session Manager port forward.
			CertSANs:              append([]string{"localhost", "127.0.0.1"}, s.CertSANs...),
			ControlPlaneComponent: component(v1beta4.Arg{Name: "kubelet-certificate-authority", Value: PKIDir + "/ca.crt"}),
		},
		// As it starts, the controller manager makes an account and a token for each of its forty
		// controllers, and runs none until then. At the default burst of 30 that takes five
		// seconds. At the default rate of 20, it signs the certificates of only ten new nodes a second.
		ControllerManager: component(v1beta4.Arg{Name: "kube-api-burst", Value: "200"}, v1beta4.Arg{Name: "kube-api-qps", Value: "100"}),
		Scheduler:         component(),
		DNS:               v1beta4.DNS{ImageMeta: v1beta4.ImageMeta{ImageRepository: s.DNSRepository}},
	}, s.Extra)
}

// component returns the settings of one of Kubernetes' three programs: its own flags, and those of all three.
func component(own ...v1beta4.Arg) v1beta4.ControlPlaneComponent {
	return v1beta4.ControlPlaneComponent{ExtraArgs: append(own,
		v1beta4.Arg{Name: "profiling", Value: "false"},
		v1beta4.Arg{Name: "tls-cipher-suites", Value: strings.Join(cipherSuites(), ",")},
	)}
}

// typed returns the ClusterConfiguration with Extra merged in.
func (s Settings) typed() (*v1beta4.ClusterConfiguration, error) {
	data, err := s.Configuration()
	if err != nil {
		return nil, err
	}
	return ParseCluster(data)
}

func (s Settings) proxyConfiguration() ([]byte, error) {
	return document(kubeproxy.KubeProxyConfiguration{
		TypeMeta:    metav1.TypeMeta{APIVersion: kubeproxy.SchemeGroupVersion.String(), Kind: "KubeProxyConfiguration"},
		ClusterCIDR: s.PodCIDR,
	}, s.KubeProxy)
}

// ParseCluster reads a ClusterConfiguration, such as the one in the ConfigMap kubeadm-config.
func ParseCluster(data []byte) (*v1beta4.ClusterConfiguration, error) {
	var config v1beta4.ClusterConfiguration
	if err := yaml.Unmarshal(data, &config); err != nil {
		return nil, fmt.Errorf("ClusterConfiguration: %w", err)
	}
	return &config, nil
}

// CheckSame reports a difference between s and a running cluster in a setting that can't be changed.
// A cluster without an endpoint can get one.
func (s Settings) CheckSame(running *v1beta4.ClusterConfiguration) error {
	want, err := s.typed()
	if err != nil {
		return err
	}
	if s.Endpoint != "" && running.ControlPlaneEndpoint != "" && s.Endpoint != running.ControlPlaneEndpoint {
		return fmt.Errorf("the spec's endpoint is %s, and the cluster's is %s", s.Endpoint, running.ControlPlaneEndpoint)
	}
	for _, field := range []struct{ name, want, have string }{
		{"podCIDR", want.Networking.PodSubnet, running.Networking.PodSubnet},
		{"serviceCIDR", want.Networking.ServiceSubnet, running.Networking.ServiceSubnet},
		{"DNS domain", cmp.Or(want.Networking.DNSDomain, v1beta4.DefaultServiceDNSDomain), running.Networking.DNSDomain},
	} {
		if field.have != "" && field.have != field.want {
			return fmt.Errorf("the spec's %s is %s, and the cluster's is %s", field.name, field.want, field.have)
		}
	}
	return nil
}

// CheckLayout refuses a control plane whose data would lie outside the usual directories. The agent
// looks only there to resume, to back up, and to tell that a disk holds a cluster.
func CheckLayout(config *v1beta4.ClusterConfiguration) error {
	switch local := config.Etcd.Local; {
	case config.Etcd.External != nil:
		return errors.New("etcd.external is not supported: control planes run their own etcd")
	case local != nil && local.DataDir != "" && local.DataDir != EtcdDataDir:
		return fmt.Errorf("etcd.local.dataDir must be %s; mount a volume there instead", EtcdDataDir)
	case config.CertificatesDir != "" && config.CertificatesDir != PKIDir:
		return fmt.Errorf("certificatesDir must be %s", PKIDir)
	}
	return nil
}
