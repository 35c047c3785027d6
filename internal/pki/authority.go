package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// backdate lets a machine whose clock is a little behind accept a new certificate.
const backdate = 5 * time.Minute

// Pair is a certificate and its private key, in PEM.
type Pair struct {
	Cert, Key []byte
}

// TLS parses p, and fails unless the key is the certificate's.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

// Authority is a CA that can sign.
type Authority struct {
	Cert *x509.Certificate
	// PEM is the certificate's whole file, which holds two certificates while the CA is being rotated.
	PEM []byte
	key crypto.PrivateKey
}

// LoadAuthority reads ClusterCA, FrontProxyCA or EtcdCA.
func LoadAuthority(files Files, name string) (*Authority, error) {
	pair, parsed, err := readPair(files, name)
	if err != nil {
		return nil, err
	}
	if !parsed.Leaf.IsCA {
		return nil, fmt.Errorf("%s.crt is not a CA", inDir(name))
	}
	return &Authority{Cert: parsed.Leaf, PEM: pair.Cert, key: parsed.PrivateKey}, nil
}

// Client issues a client certificate, with a new key, for a user in some groups.
func (a *Authority) Client(user string, groups []string, validity time.Duration) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	cert, err := a.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key.Public(), validity)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: cert, Key: keyPEM}, err
}

// Reissue returns, in PEM, a certificate like old that is valid from now. It keeps the key, so a
// renewal replaces only one file, and a crash can't leave a certificate beside the wrong key.
func (a *Authority) Reissue(old *x509.Certificate, validity time.Duration) ([]byte, error) {
	if err := old.CheckSignatureFrom(a.Cert); err != nil {
		return nil, fmt.Errorf("%s was not issued by the CA %s: %w", old.Subject.CommonName, a.Cert.Subject.CommonName, err)
	}
	return a.sign(&x509.Certificate{
		Subject: old.Subject, RawSubject: old.RawSubject, DNSNames: old.DNSNames, IPAddresses: old.IPAddresses,
		KeyUsage: old.KeyUsage, ExtKeyUsage: old.ExtKeyUsage,
	}, old.PublicKey, validity)
}

func (a *Authority) sign(template *x509.Certificate, key crypto.PublicKey, validity time.Duration) ([]byte, error) {
	now := time.Now()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.Add(-backdate), now.Add(validity), true
	der, err := x509.CreateCertificate(rand.Reader, template, a.Cert, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}

// ClientTLS returns a configuration that trusts only this authority, and presents a new
// certificate from it at each handshake. It therefore never expires, and works on a node whose
// own certificates have expired.
func (a *Authority) ClientTLS(user string, groups ...string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.PEM)
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		RootCAs:    roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := a.Client(user, groups, 24*time.Hour)
			if err != nil {
				return nil, err
			}
			cert, err := pair.TLS()
			return &cert, err
		},
	}
}

func readPair(files Files, name string) (pair Pair, parsed tls.Certificate, err error) {
	if pair.Cert, err = files.ReadFile(inDir(name + ".crt")); err != nil {
		return pair, parsed, err
	}
	if pair.Key, err = files.ReadFile(inDir(name + ".key")); err != nil {
		return pair, parsed, err
	}
	if parsed, err = pair.TLS(); err != nil {
		err = fmt.Errorf("%s.{crt,key}: %w", inDir(name), err)
	}
	return pair, parsed, err
}
