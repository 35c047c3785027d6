package renewal

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// leaf is one of a control plane's certificates, in a file of its own or inside a kubeconfig.
type leaf struct {
	path, authority string
	cert            *x509.Certificate
	// with returns the file's content with another certificate in this one's place.
	with func(certPEM []byte) ([]byte, error)
}

// readLeaves returns the certificates that this node has, the first to expire first. Only the
// founder has super-admin.conf, and a cluster with external etcd lacks etcd's.
func readLeaves(v host.View) ([]leaf, error) {
	var leaves []leaf
	for _, l := range pki.Leaves() {
		found, err := readFile(v, path.Join(pki.Dir, l.Name+".crt"), l.Authority)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		leaves = append(leaves, found...)
	}
	for _, name := range []string{kubeadm.AdminConf, kubeadm.SuperAdminConf, kubeadm.ControllerManagerConf, kubeadm.SchedulerConf} {
		found, err := readKubeconfig(v, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		leaves = append(leaves, found...)
	}
	if len(leaves) == 0 {
		return nil, fault.Wait("%s holds no certificates", pki.Dir)
	}
	slices.SortStableFunc(leaves, func(a, b leaf) int { return a.cert.NotAfter.Compare(b.cert.NotAfter) })
	return leaves, nil
}

// byAuthority parts the leaves that this node can sign from those whose CA's key is elsewhere, as an external etcd's is.
func byAuthority(v host.View, leaves []leaf) (own, external []leaf) {
	for _, l := range leaves {
		if v.Exists(path.Join(pki.Dir, l.authority+".key")) {
			own = append(own, l)
		} else {
			external = append(external, l)
		}
	}
	return own, external
}

func readFile(v host.View, name, authority string) ([]leaf, error) {
	data, err := v.ReadFile(name)
	if err != nil {
		return nil, err
	}
	certs, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	_, chain := pem.Decode(data)
	return []leaf{{name, authority, certs[0], func(cert []byte) ([]byte, error) { return append(cert, chain...), nil }}}, nil
}

func readKubeconfig(v host.View, name string) ([]leaf, error) {
	data, err := v.ReadFile(name)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig", name)
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	if user == nil || len(user.ClientCertificateData) == 0 {
		return nil, nil // somebody has given it credentials of their own
	}
	certs, err := certutil.ParseCertsPEM(user.ClientCertificateData)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	_, chain := pem.Decode(user.ClientCertificateData)
	return []leaf{{name, pki.ClusterCA, certs[0], func(cert []byte) ([]byte, error) {
		user.ClientCertificateData = append(cert, chain...)
		return clientcmd.Write(*config)
	}}}, nil
}

// renewed returns the leaf's file with a new certificate.
func (l leaf) renewed(v host.View, validity time.Duration) (host.File, error) {
	info, err := v.Stat(l.path)
	if err != nil {
		return host.File{}, err
	}
	ca, err := pki.LoadAuthority(v, l.authority)
	var cert []byte
	if err == nil {
		cert, err = ca.Reissue(l.cert, validity)
	}
	if err != nil {
		return host.File{}, fault.Fail("renew %s: %w", l.path, err)
	}
	data, err := l.with(cert)
	return host.File{Path: l.path, Data: data, Mode: info.Mode().Perm()}, err
}
