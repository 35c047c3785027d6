package pki_test

import (
	"crypto/x509"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
)

func TestAnyDamagedFileIsNamed(t *testing.T) {
	whole, foreign := pkitest.New(t), pkitest.New(t)
	if err := pki.Verify(whole); err != nil {
		t.Fatal(err)
	}
	for name, data := range whole {
		for damage, content := range map[string][]byte{"empty": {}, "cut short": data[:len(data)/2], "another cluster's": foreign[name]} {
			files := maps.Clone(whole)
			files[name] = content
			if err := pki.Verify(files); err == nil || !strings.Contains(err.Error(), strings.TrimSuffix(name, path.Ext(name))) {
				t.Errorf("%s %s: got %v", name, damage, err)
			}
		}
	}
}

func TestLeafOfAnotherCAIsRefused(t *testing.T) {
	files, foreign := pkitest.New(t), pkitest.New(t)
	for _, name := range []string{pki.Dir + "/etcd/peer.crt", pki.Dir + "/etcd/peer.key"} {
		files[name] = foreign[name]
	}
	if err := pki.Verify(files); err == nil || !strings.Contains(err.Error(), "not signed by etcd/ca.crt") {
		t.Errorf("got %v", err)
	}
}

func TestClientCertificateServesOnlyAClient(t *testing.T) {
	ca, err := pki.LoadAuthority(pkitest.New(t), pki.ClusterCA)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := ca.Client("system:node:a", []string{"system:nodes"}, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := pair.TLS()
	if err != nil {
		t.Fatal(err)
	}
	cert, roots := parsed.Leaf, ca.ClientTLS("").RootCAs
	if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		t.Error(err)
	}
	if _, err := cert.Verify(x509.VerifyOptions{Roots: roots}); err == nil {
		t.Error("it is good for a server too")
	}
	if cert.IsCA || cert.Subject.CommonName != "system:node:a" || !slices.Equal(cert.Subject.Organization, []string{"system:nodes"}) {
		t.Errorf("got %s, CA %t", cert.Subject, cert.IsCA)
	}
}
