// Package kubeconfig gives people access to the cluster from a control plane: short-lived
// credentials on request, and a ~/.kube/config for local users.
package kubeconfig

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// AdminGroup has every right through a ClusterRoleBinding, which can be removed. The rights of
// system:masters can't be.
const AdminGroup = "kubeadm:cluster-admins"

// Request says whom a kubeconfig is for.
type Request struct {
	// Cluster names the cluster and the context in the file.
	Cluster  string
	User     string
	Groups   []string
	Validity time.Duration
	// Server is the cluster's own endpoint if empty.
	Server string
}

// Issue returns a kubeconfig with a new key and certificate.
func Issue(v host.View, r Request) ([]byte, error) {
	ca, err := pki.LoadAuthority(v, pki.ClusterCA)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fault.Fail("only root may read the cluster's CA key").Hint("run: sudo agent kubeconfig")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Fail("this machine doesn't hold the cluster's CA key").Hint("run this on a control plane; agent fleet lists them")
	case err != nil:
		return nil, err
	}
	cluster := &api.Cluster{Server: r.Server, CertificateAuthorityData: ca.PEM}
	if r.Server == "" {
		admin, err := kube.ReadAccess(v, kubeadm.AdminConf)
		if err != nil {
			return nil, err
		}
		cluster.Server = admin.Server
	} else if isLoopback(r.Server) {
		// The local address of a port forward may not be in the server's certificate, but the name
		// "kubernetes" always is.
		cluster.TLSServerName = "kubernetes"
	}
	pair, err := ca.Client(r.User, r.Groups, r.Validity)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(single(r.Cluster, r.User, cluster, pair))
}

func single(name, user string, cluster *api.Cluster, pair pki.Pair) api.Config {
	user += "@" + name // unique, so that several clusters' files can be merged
	return api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{user: {ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	}
}

func isLoopback(server string) bool {
	u, err := url.Parse(server)
	return err == nil && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}
