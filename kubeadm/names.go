package kubeadm

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

// CertificateNames are the host names and addresses in a control plane's serving certificates.
type CertificateNames struct{ APIServer, EtcdServer, EtcdPeer []string }

// CertificateNames returns the names that kubeadm gives a control plane's certificates. One may be repeated.
func (s Settings) CertificateNames(node string, address netip.Addr) (CertificateNames, error) {
	config, err := s.typed()
	if err != nil {
		return CertificateNames{}, err
	}
	first, _, _ := strings.Cut(cmp.Or(config.Networking.ServiceSubnet, v1beta4.DefaultServicesSubnet), ",")
	services, err := netip.ParsePrefix(strings.TrimSpace(first))
	if err != nil {
		return CertificateNames{}, fmt.Errorf("serviceCIDR: %w", err)
	}
	const service = "kubernetes.default.svc"
	api := []string{
		node, address.String(), services.Masked().Addr().Next().String(),
		"kubernetes", "kubernetes.default", service, service + "." + cmp.Or(config.Networking.DNSDomain, v1beta4.DefaultServiceDNSDomain),
	}
	if endpoint := config.ControlPlaneEndpoint; endpoint != "" {
		name, _, _ := net.SplitHostPort(endpoint) // it is empty if there is no port
		api = append(api, cmp.Or(name, endpoint))
	}
	etcd, local := []string{node, address.String(), "localhost", "127.0.0.1", "::1"}, cmp.Or(config.Etcd.Local, &v1beta4.LocalEtcd{})
	return CertificateNames{
		APIServer:  append(api, config.APIServer.CertSANs...),
		EtcdServer: slices.Concat(etcd, local.ServerCertSANs),
		EtcdPeer:   slices.Concat(etcd, local.PeerCertSANs),
	}, nil
}
