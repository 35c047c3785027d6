package controlplane

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The certificates whose names come from the spec.
const (
	apiServerCert  = pki.Dir + "/apiserver.crt"
	etcdServerCert = pki.Dir + "/etcd/server.crt"
	etcdPeerCert   = pki.Dir + "/etcd/peer.crt"
)

// servingCertificate is a certificate with the names that it should have, and those that it has.
type servingCertificate struct {
	path, authority string
	component       kubeadm.Component
	want, have      []string
}

// misnamedCertificates returns the certificates whose names are not the spec's.
func misnamedCertificates(v host.View, config node.Config) (misnamed []servingCertificate, err error) {
	names, err := config.Kubeadm().CertificateNames(config.Name, config.Instance.PrivateIP)
	if err != nil {
		return nil, err
	}
	for _, c := range []servingCertificate{
		{path: apiServerCert, authority: pki.ClusterCA, component: kubeadm.APIServer, want: names.APIServer},
		{path: etcdServerCert, authority: pki.EtcdCA, component: kubeadm.Etcd, want: names.EtcdServer},
		{path: etcdPeerCert, authority: pki.EtcdCA, component: kubeadm.Etcd, want: names.EtcdPeer},
	} {
		cert, err := pki.ReadCert(v, c.path)
		if err != nil {
			return nil, err
		}
		if c.want, c.have = canonical(c.want), namesIn(cert); !slices.Equal(c.want, c.have) {
			misnamed = append(misnamed, c)
		}
	}
	return misnamed, nil
}

func namesIn(cert *x509.Certificate) []string {
	names := slices.Clone(cert.DNSNames)
	for _, address := range cert.IPAddresses {
		names = append(names, address.String())
	}
	return canonical(names)
}

// canonical returns each name once, in one spelling and in order.
func canonical(names []string) (all []string) {
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			name = address.String()
		}
		all = append(all, strings.ToLower(name))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (c servingCertificate) reason() string {
	var parts []string
	describe := func(verb string, names, except []string) {
		if names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(except, name) }); len(names) > 0 {
			parts = append(parts, verb+" "+strings.Join(names, ", "))
		}
	}
	describe("gains", c.want, c.have)
	describe("loses", c.have, c.want)
	return strings.TrimPrefix(c.path, pki.Dir+"/") + " " + strings.Join(parts, " and ")
}

// reissued returns the file with the wanted names. The key stays, so only this one file is replaced.
func (c servingCertificate) reissued(v host.View, validity time.Duration) (host.File, error) {
	cert, err := pki.ReadCert(v, c.path)
	if err != nil {
		return host.File{}, err
	}
	cert.DNSNames, cert.IPAddresses = nil, nil
	for _, name := range c.want {
		if address := net.ParseIP(name); address != nil {
			cert.IPAddresses = append(cert.IPAddresses, address)
		} else {
			cert.DNSNames = append(cert.DNSNames, name)
		}
	}
	var issued []byte
	ca, err := pki.LoadAuthority(v, c.authority)
	if err == nil {
		issued, err = ca.Reissue(cert, validity)
	}
	if err != nil {
		return host.File{}, fault.Fail("give %s its new names: %w", c.path, err).Hint("with an external CA, issue the certificate there")
	}
	old, err := v.ReadFile(c.path)
	_, chain := pem.Decode(old)
	return host.File{Path: c.path, Data: append(issued, chain...)}, err
}
