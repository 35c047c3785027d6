package kubeadm

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

// Host is what kubeadm needs to know of one machine.
type Host struct {
	Name      string
	Address   netip.Addr
	CRISocket string
	// IgnorePreflightErrors names checks whose failure is only a warning.
	IgnorePreflightErrors []string
	// PatchDir is the directory of kubeadm's patches, if there is one.
	PatchDir string
}

// Join is how a node finds a cluster and authenticates to it. Token and CertificateKey are secrets.
type Join struct {
	Endpoint, CAHash, Token string
	// CertificateKey makes the node a control plane.
	CertificateKey string
}

// InitConfig renders the file for the phases of `kubeadm init`.
func InitConfig(s Settings, h Host) ([]byte, error) {
	config, err := s.typed()
	if err == nil {
		err = CheckLayout(config)
	}
	if err != nil {
		return nil, fmt.Errorf("kubernetes.clusterConfiguration: %w", err)
	}
	return stream(h.initConfiguration, s.Configuration, s.proxyConfiguration, sharedKubeletConfiguration)
}

// MemberConfig renders the file with which phases of `kubeadm init` set up a control plane of a
// cluster that exists. cluster is its ClusterConfiguration, and extra is merged over that.
func MemberConfig(cluster []byte, extra Fields, h Host) ([]byte, error) {
	var fields Fields
	if err := yaml.Unmarshal(cluster, &fields); err != nil {
		return nil, fmt.Errorf("ClusterConfiguration: %w", err)
	}
	if version := fields["apiVersion"]; version != v1beta4.SchemeGroupVersion.String() {
		return nil, fmt.Errorf("the cluster's ClusterConfiguration is %v, not v1beta4", version)
	}
	return stream(h.initConfiguration, func() ([]byte, error) { return yaml.Marshal(merge(fields, extra)) })
}

// JoinConfig renders the file for `kubeadm join` and its phases. It holds secrets.
func JoinConfig(j Join, h Host) ([]byte, error) {
	config := v1beta4.JoinConfiguration{
		TypeMeta:         typeMeta("JoinConfiguration"),
		NodeRegistration: h.registration(),
		Patches:          h.patches(),
		Discovery: v1beta4.Discovery{BootstrapToken: &v1beta4.BootstrapTokenDiscovery{
			APIServerEndpoint: j.Endpoint, Token: j.Token, CACertHashes: []string{j.CAHash},
		}},
		// The caller retries with fresh join data, which is quicker than waiting out kubeadm's default of minutes.
		Timeouts: &v1beta4.Timeouts{Discovery: seconds(20), KubernetesAPICall: seconds(20), KubeletHealthCheck: seconds(25)},
	}
	if j.CertificateKey != "" {
		config.ControlPlane = &v1beta4.JoinControlPlane{LocalAPIEndpoint: h.apiEndpoint(), CertificateKey: j.CertificateKey}
	} else {
		// A worker's credentials are on disk before kubeadm runs, and after a cut-off attempt its
		// kubelet may be running too.
		config.NodeRegistration.IgnorePreflightErrors = h.ignoring(
			"FileAvailable--etc-kubernetes-kubelet.conf", "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
			"FileAvailable--etc-kubernetes-pki-ca.crt", "Port-10250")
	}
	return document(config, nil)
}

func (h Host) initConfiguration() ([]byte, error) {
	return document(v1beta4.InitConfiguration{
		TypeMeta:         typeMeta("InitConfiguration"),
		NodeRegistration: h.registration(),
		LocalAPIEndpoint: h.apiEndpoint(),
		Patches:          h.patches(),
		Timeouts:         &v1beta4.Timeouts{KubernetesAPICall: seconds(20)},
	}, nil)
}

func (h Host) registration() v1beta4.NodeRegistrationOptions {
	// The directory may be a volume with its lost+found, or hold a restored cluster. The caller
	// looks for etcd's data itself.
	ignored := h.ignoring("DirAvailable--var-lib-etcd")
	return v1beta4.NodeRegistrationOptions{Name: h.Name, CRISocket: h.CRISocket, IgnorePreflightErrors: ignored}
}

func (h Host) ignoring(checks ...string) []string {
	if slices.Contains(h.IgnorePreflightErrors, "all") {
		return []string{"all"} // kubeadm refuses any other name beside it
	}
	return slices.Concat(h.IgnorePreflightErrors, checks)
}

func (h Host) apiEndpoint() v1beta4.APIEndpoint {
	return v1beta4.APIEndpoint{AdvertiseAddress: h.Address.String(), BindPort: APIPort}
}

func (h Host) patches() *v1beta4.Patches { return &v1beta4.Patches{Directory: h.PatchDir} }

// sharedKubeletConfiguration is what kubeadm hands to every node that joins. All that depends on
// a node or its profile is in KubeletConfig.
func sharedKubeletConfiguration() ([]byte, error) {
	return document(kubelet.KubeletConfiguration{TypeMeta: kubeletTypeMeta(), CgroupDriver: "systemd", ServerTLSBootstrap: true}, nil)
}

func seconds(n time.Duration) *metav1.Duration { return &metav1.Duration{Duration: n * time.Second} }
