package kubelet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The links to the kubelet's current certificates.
const (
	ClientCert  = kubeadm.KubeletDir + "/pki/kubelet-client-current.pem"
	ServingCert = kubeadm.KubeletDir + "/pki/kubelet-server-current.pem"
)

// The user and the group that a kubelet's certificate names.
const (
	UserPrefix = "system:node:"
	Group      = "system:nodes"
)

// Credentials summarises a kubelet's kubeconfig and client certificate.
type Credentials struct {
	NodeName string
	Server   string
	NotAfter time.Time
}

// ReadCredentials reads the kubelet's kubeconfig, and fails if any file of it is damaged.
func ReadCredentials(v host.View) (Credentials, error) {
	access, err := kube.ReadAccess(v, kubeadm.KubeletConf)
	if err != nil {
		return Credentials{}, err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(access.CA) {
		return Credentials{}, fmt.Errorf("%s has no certificate authority", kubeadm.KubeletConf)
	}
	pair, err := tls.X509KeyPair(access.Certificate, access.Key)
	if err != nil {
		return Credentials{}, fmt.Errorf("the kubelet's client certificate: %w", err)
	}
	name := strings.TrimPrefix(pair.Leaf.Subject.CommonName, UserPrefix)
	return Credentials{NodeName: name, Server: access.Server, NotAfter: pair.Leaf.NotAfter}, nil
}

// CheckCredentials reports why the kubelet could not authenticate to the cluster now.
func CheckCredentials(v host.View) error {
	credentials, err := ReadCredentials(v)
	if err == nil && time.Now().After(credentials.NotAfter) {
		return fmt.Errorf("the kubelet's client certificate expired on %s", credentials.NotAfter.Format(time.DateOnly))
	}
	return err
}

// Sign gives a control plane's kubelet a new client certificate from the CA on its own disk, and restarts it.
func Sign(ctx context.Context, m *host.Machine, node, server string) error {
	ca, err := pki.LoadAuthority(m, pki.ClusterCA)
	if err != nil {
		return err
	}
	pair, err := ca.Client(UserPrefix+node, []string{Group}, 365*24*time.Hour)
	if err != nil {
		return err
	}
	if err := Install(m, server, pair); err != nil {
		return err
	}
	return m.Units.Restart(ctx, Unit)
}

// Install durably gives the kubelet a client certificate, laid out as its own rotation expects.
// The kubeconfig comes last, since it is what lets the unit start.
func Install(m *host.Machine, server string, pair pki.Pair) error {
	name := "kubelet-client-" + time.Now().UTC().Format("2006-01-02-15-04-05") + ".pem"
	if err := m.Write(host.File{Path: path.Join(path.Dir(ClientCert), name), Data: slices.Concat(pair.Cert, pair.Key), Mode: 0o600}); err != nil {
		return err
	}
	if err := m.Symlink(name, ClientCert); err != nil {
		return err
	}
	return Point(m, server)
}

// Point writes the kubelet's kubeconfig for a server such as https://10.0.0.5:6443.
func Point(m *host.Machine, server string) error {
	ca, err := m.ReadFile(pki.CACert)
	if err != nil {
		return err
	}
	file, err := Kubeconfig(kubeadm.KubeletConf, server, ca, clientcmdapi.AuthInfo{ClientCertificate: ClientCert, ClientKey: ClientCert})
	if err != nil {
		return err
	}
	return m.Write(file)
}

// Kubeconfig returns a private kubeconfig file of one cluster and one user.
func Kubeconfig(name, server string, ca []byte, user clientcmdapi.AuthInfo) (host.File, error) {
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"default": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"default": &user},
		Contexts:       map[string]*clientcmdapi.Context{"default": {Cluster: "default", AuthInfo: "default"}},
		CurrentContext: "default",
	})
	return host.File{Path: name, Data: data, Mode: 0o600}, err
}
