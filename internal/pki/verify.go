package pki

import (
	"crypto"
	"fmt"

	"k8s.io/client-go/util/keyutil"
)

// Leaf is a certificate that kubeadm issues to each control plane.
type Leaf struct {
	// Name is the file's name under Dir, less the extension.
	Name      string
	Authority string
}

// Leaves lists a control plane's own certificates.
func Leaves() []Leaf {
	return []Leaf{
		{"apiserver", ClusterCA},
		{"apiserver-kubelet-client", ClusterCA},
		{"front-proxy-client", FrontProxyCA},
		{"etcd/server", EtcdCA},
		{"etcd/peer", EtcdCA},
		{"etcd/healthcheck-client", EtcdCA},
		{"apiserver-etcd-client", EtcdCA},
	}
}

// VerifyShared checks that the SharedFiles are whole, and that each key fits its other half.
// kubeadm can't be left to do this: it takes an unreadable CA key for an external CA.
func VerifyShared(files Files) error {
	for _, name := range []string{ClusterCA, FrontProxyCA, EtcdCA} {
		if _, err := LoadAuthority(files, name); err != nil {
			return err
		}
	}
	return verifyServiceAccountKeys(files)
}

// Verify checks a control plane's whole PKI: the shared files, and that each leaf has its key and
// was signed by its authority. Expiry is not damage, and is not checked.
func Verify(files Files) error {
	if err := VerifyShared(files); err != nil {
		return err
	}
	for _, leaf := range Leaves() {
		_, parsed, err := readPair(files, leaf.Name)
		if err != nil {
			return err
		}
		ca, err := ReadCert(files, inDir(leaf.Authority+".crt"))
		if err != nil {
			return err
		}
		if err := parsed.Leaf.CheckSignatureFrom(ca); err != nil {
			return fmt.Errorf("%s.crt was not signed by %s.crt: %w", inDir(leaf.Name), leaf.Authority, err)
		}
	}
	return nil
}

func verifyServiceAccountKeys(files Files) error {
	private, err := parseFile(files, inDir("sa.key"), keyutil.ParsePrivateKeyPEM)
	if err != nil {
		return err
	}
	publics, err := parseFile(files, inDir("sa.pub"), keyutil.ParsePublicKeysPEM)
	if err != nil {
		return err
	}
	if signer, ok := private.(crypto.Signer); ok {
		for _, public := range publics {
			if key, ok := public.(interface{ Equal(crypto.PublicKey) bool }); ok && key.Equal(signer.Public()) {
				return nil
			}
		}
	}
	return fmt.Errorf("%s is not the public half of sa.key", inDir("sa.pub"))
}

func parseFile[T any](files Files, name string, parse func([]byte) (T, error)) (parsed T, err error) {
	data, err := files.ReadFile(name)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(data); err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return parsed, err
}
