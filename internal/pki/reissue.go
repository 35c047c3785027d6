package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"
)

// Reissue returns, in PEM, a certificate like old that is valid from now. It keeps the key, so
// that a renewal replaces one file, and no crash can part a certificate from its key.
func (a *Authority) Reissue(old *x509.Certificate, validity time.Duration) ([]byte, error) {
	if err := old.CheckSignatureFrom(a.Cert); err != nil {
		return nil, fmt.Errorf("%s was not issued by the CA %s: %w", old.Subject.CommonName, a.Cert.Subject.CommonName, err)
	}
	now := time.Now()
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject:            old.RawSubject,
		DNSNames:              old.DNSNames,
		IPAddresses:           old.IPAddresses,
		KeyUsage:              old.KeyUsage,
		ExtKeyUsage:           old.ExtKeyUsage,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(validity),
		BasicConstraintsValid: true,
	}, a.Cert, old.PublicKey, a.key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %s: %w", old.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}
