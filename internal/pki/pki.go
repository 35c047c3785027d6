// Package pki reads, verifies and uses the certificates and keys that kubeadm keeps on a node.
package pki

import (
	"crypto/x509"
	"fmt"
	"path"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/pubkeypin"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// Where kubeadm keeps the PKI.
const (
	Dir    = kubeadm.PKIDir
	CACert = Dir + "/ca.crt"
)

// The cluster's authorities, by their file names under Dir without the extension.
const (
	ClusterCA    = "ca"
	FrontProxyCA = "front-proxy-ca"
	EtcdCA       = "etcd/ca"
)

// Files reads a machine's files. host.View implements it.
type Files interface {
	ReadFile(name string) ([]byte, error)
}

// CAHash returns sha256:HEX of the public key of this machine's cluster CA, as kubeadm join takes it.
func CAHash(files Files) (string, error) {
	cert, err := ReadCert(files, CACert)
	if err != nil {
		return "", err
	}
	return pubkeypin.Hash(cert), nil
}

// ReadCert returns the first certificate in a PEM file.
func ReadCert(files Files, name string) (*x509.Certificate, error) {
	data, err := files.ReadFile(name)
	if err != nil {
		return nil, err
	}
	certs, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return certs[0], nil
}

// SharedFiles lists, relative to Dir, what every control plane of a cluster has in common.
func SharedFiles() []string {
	return []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub"}
}

func inDir(name string) string { return path.Join(Dir, name) }

// OfferedCA returns the certificate in the data of cluster-info whose public key has the given hash, or nil.
func OfferedCA(info map[string]string, hash string) *x509.Certificate {
	config, err := clientcmd.Load([]byte(info[bootstrapapi.KubeConfigKey]))
	if err != nil || config.Clusters[""] == nil {
		return nil
	}
	certs, _ := certutil.ParseCertsPEM(config.Clusters[""].CertificateAuthorityData)
	for _, cert := range certs {
		if pubkeypin.Hash(cert) == hash {
			return cert
		}
	}
	return nil
}
