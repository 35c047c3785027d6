// Package pkitest makes a control plane's PKI for tests, laid out as kubeadm does.
package pkitest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io/fs"
	"net"
	"path"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/pki"
)

// Files holds file contents by absolute name. It is a pki.Files.
type Files map[string][]byte

// ReadFile returns one file.
func (f Files) ReadFile(name string) ([]byte, error) {
	data, ok := f[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return data, nil
}

// New returns the whole PKI of a new cluster. Its leaves are good for 127.0.0.1.
func New(t testing.TB) Files {
	t.Helper()
	files := Files{}
	put := func(name, kind string, der []byte, err error) {
		if err != nil {
			t.Fatal(err)
		}
		files[path.Join(pki.Dir, name)] = pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
	}
	keys, certs := map[string]*ecdsa.PrivateKey{}, map[string]*x509.Certificate{}
	newKey := func(name string) *ecdsa.PrivateKey {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		der, err := x509.MarshalECPrivateKey(key)
		put(name+".key", "EC PRIVATE KEY", der, err)
		return key
	}
	issue := func(name, issuer string) {
		keys[name], certs[name] = newKey(name), &x509.Certificate{
			Subject:               pkix.Name{CommonName: name},
			NotBefore:             time.Now().Add(-time.Hour),
			NotAfter:              time.Now().AddDate(1, 0, 0),
			IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
			IsCA:                  name == issuer,
			BasicConstraintsValid: true,
		}
		der, err := x509.CreateCertificate(rand.Reader, certs[name], certs[issuer], keys[name].Public(), keys[issuer])
		put(name+".crt", "CERTIFICATE", der, err)
	}
	for _, ca := range []string{pki.ClusterCA, pki.FrontProxyCA, pki.EtcdCA} {
		issue(ca, ca)
	}
	for _, leaf := range pki.Leaves() {
		issue(leaf.Name, leaf.Authority)
	}
	der, err := x509.MarshalPKIXPublicKey(newKey("sa").Public())
	put("sa.pub", "PUBLIC KEY", der, err)
	return files
}
