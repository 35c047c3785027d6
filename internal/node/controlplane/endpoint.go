package controlplane

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Endpoint moves a node from the only control plane's address to the endpoint that its cluster has gained.
// The agent's own clients follow, since they read their kubeconfig for each request.
type Endpoint struct {
	// Address is host:port.
	Address      string
	ControlPlane bool
}

// Check finds the kubeconfigs to point at the endpoint. A control plane's kubelet, controller manager and
// scheduler stay with their own API server.
func (e Endpoint) Check(_ context.Context, v host.View) (finding engine.Finding, err error) {
	names, restarts := []string{kubeadm.KubeletConf}, revision.Kubelet
	if e.ControlPlane {
		names, restarts = []string{kubeadm.AdminConf, kubeadm.SuperAdminConf}, ""
		// The endpoint can't answer before the API server has its name, so this is held back with that.
		name, _, _ := net.SplitHostPort(e.Address)
		if cert, err := pki.ReadCert(v, apiServerCert); err == nil && cert.VerifyHostname(name) != nil {
			restarts = string(kubeadm.APIServer)
		}
	}
	for _, name := range names {
		// Only a founder has super-admin.conf, and the join step reports another that is missing or damaged.
		access, err := kube.ReadAccess(v, name)
		if err != nil || !e.replaces(access.Server) {
			continue
		}
		move := engine.Fix(engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
			if err := e.probe(ctx, access.CA); err != nil {
				return err
			}
			return e.point(ctx, m, name)
		}), "point %s at %s", name, e.Address)
		move.Changes[0].Restarts = restarts
		finding.Then(move)
	}
	return finding, nil
}

// replaces reports whether a server is a control plane's own address. Any other is somebody's choice.
func (e Endpoint) replaces(server string) bool {
	server = strings.TrimPrefix(server, "https://")
	address, err := netip.ParseAddrPort(server)
	return err == nil && address.Port() == kubeadm.APIPort && !address.Addr().IsLoopback() && server != e.Address
}

// probe returns nil once the endpoint answers with a certificate for its name, from the cluster's CA.
func (e Endpoint) probe(ctx context.Context, ca []byte) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 5 * time.Second}, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	conn, err := dialer.DialContext(ctx, "tcp", e.Address)
	switch {
	case err == nil:
		_ = conn.Close() // it has answered
		return nil
	case errors.As(err, new(x509.HostnameError)):
		return fault.Wait("the endpoint %s answers with a certificate that lacks its name", e.Address).
			Hint("a control plane gets the name in its turn: agent rollout status CLUSTER; if all have, check kubernetes.endpoint")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fault.Wait("the endpoint %s does not answer with this cluster's certificate: %w", e.Address, err).
			Hint("check kubernetes.endpoint; the load balancer must pass TCP through, to this cluster's control planes")
	}
	return fault.Wait("the endpoint %s does not answer: %w", e.Address, err).
		Hint("a load balancer takes minutes to use a new target; if this lasts, check its targets, its security groups and that it doesn't preserve client addresses")
}

func (e Endpoint) point(ctx context.Context, m *host.Machine, name string) error {
	data, err := m.ReadFile(name)
	if err != nil {
		return err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return fmt.Errorf("%s is not a valid kubeconfig", name)
	}
	for _, cluster := range config.Clusters {
		if e.replaces(cluster.Server) {
			cluster.Server = "https://" + e.Address
		}
	}
	file := host.File{Path: name, Mode: 0o600}
	if file.Data, err = clientcmd.Write(*config); err != nil {
		return err
	}
	if name != kubeadm.KubeletConf {
		return m.Write(file)
	}
	// The kubelet is stopped first, so that a crash can't leave it running with the old address.
	return swap{files: []host.File{file}}.run(ctx, m, func() error { return nil })
}
