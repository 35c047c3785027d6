package pki

import (
	"crypto"
	"fmt"

	"k8s.io/client-go/util/keyutil"
)

// Leaf is a certificate that kubeadm issues to each control plane.
type Leaf struct {
	// Name is the file's name under Dir, without the extension.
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

// VerifyShared checks that the SharedFiles can be parsed, and that each private key matches its
// certificate or public key. kubeadm can't do this check: if a CA's key is unreadable, it assumes
// that the CA is external.
func VerifyShared(files Files) error {
	for _, name := range []string{ClusterCA, FrontProxyCA, EtcdCA} {
		if _, err := LoadAuthority(files, name); err != nil {
			return err
		}
	}
	return verifyServiceAccountKeys(files)
}

// Verify checks a control plane's whole PKI: the shared files, and that each leaf has its key and
// was signed by its authority. An expired certificate passes, since it can be renewed.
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
	return fmt.Errorf("%s is not the public key of sa.key", inDir("sa.pub"))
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
