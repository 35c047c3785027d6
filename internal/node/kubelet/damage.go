package kubelet

import (
	"crypto/tls"
	"path"
	"path/filepath"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The kubelet doesn't sync its self-signed pair, and an older one syncs none of its certificates. This file
// finds those that a power cut has left empty.

// The pair that a kubelet without serverTLSBootstrap signs for itself.
const (
	selfSignedCert = kubeadm.KubeletDir + "/pki/kubelet.crt"
	selfSignedKey  = kubeadm.KubeletDir + "/pki/kubelet.key"
)

// DamagedServingFiles lists the files of serving certificates that were cut short. The kubelet exits on a bad
// one, and gets a new one if there is none.
func DamagedServingFiles(v host.View) (names []string) {
	for _, pair := range [][]string{{ServingCert, ServingCert}, {selfSignedCert, selfSignedKey}} {
		if damaged(v, pair[0], pair[1]) {
			names = append(names, slices.Compact(pair)...)
		}
	}
	return names
}

// EarlierClientCert returns, if the present client certificate was cut short, the name of the newest file
// beside it that holds a whole one. Otherwise it returns "".
func EarlierClientCert(v host.View) string {
	if !damaged(v, ClientCert, ClientCert) {
		return ""
	}
	dir := path.Dir(ClientCert)
	dated, _ := filepath.Glob(v.Path(dir + "/kubelet-client-[0-9]*.pem")) // its only error is a bad pattern
	for _, file := range slices.Backward(dated) {
		if name := path.Join(dir, filepath.Base(file)); !damaged(v, name, name) {
			return path.Base(name)
		}
	}
	return ""
}

// damaged is false if either file is missing.
func damaged(v host.View, certFile, keyFile string) bool {
	cert, certErr := v.ReadFile(certFile)
	key, keyErr := v.ReadFile(keyFile)
	if certErr != nil || keyErr != nil {
		return false
	}
	_, err := tls.X509KeyPair(cert, key)
	return err != nil
}
