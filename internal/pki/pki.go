// Package pki reads, verifies and uses the certificates and keys that kubeadm keeps on a node.
package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"path"

	certutil "k8s.io/client-go/util/cert"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// Where kubeadm keeps the PKI.
const (
	Dir    = kubeadm.PKIDir
	CACert = Dir + "/ca.crt"
)

// The cluster's authorities, by their file names under Dir less the extension.
const (
	ClusterCA    = "ca"
	FrontProxyCA = "front-proxy-ca"
	EtcdCA       = "etcd/ca"
)

// Files reads a machine's files. A host.View does.
type Files interface {
	ReadFile(name string) ([]byte, error)
}

// Hash returns the pin of a certificate's public key, in the form that kubeadm takes.
func Hash(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return "sha256:" + hex.EncodeToString(sum[:])
}

// CAHash returns the pin of the cluster CA that this machine trusts.
func CAHash(files Files) (string, error) {
	cert, err := ReadCert(files, CACert)
	if err != nil {
		return "", err
	}
	return Hash(cert), nil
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
