//go:build e2e && full

package e2e

import (
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// This file makes certificate requests from a node, for the scenarios that check which the steward approves.

// joinToken returns the token that is published in SSM.
func joinToken(t *testing.T, l *lab.Lab, cluster string) string {
	var join struct{ Token string }
	id := strings.TrimSpace(l.Parameter(t, "/nodeboot/"+cluster+"/id"))
	if err := json.Unmarshal([]byte(l.Parameter(t, "/nodeboot/"+cluster+"/join/"+id)), &join); err != nil {
		t.Fatal(err)
	}
	return join.Token
}

// withJoinToken returns the flags with which kubectl on a worker uses a join token.
func withJoinToken(plane *lab.Node, token string) []string {
	return []string{"--server=https://" + plane.Address + ":6443", "--certificate-authority=/etc/kubernetes/pki/ca.crt", "--token=" + token}
}

// certificateRequest asks for a node's client certificate or, with an address, its serving certificate.
type certificateRequest struct {
	name, node, address string
	// prove, if set, makes the join proof.
	prove func(csr []byte) string
}

// post has a node make the request, with the credentials that the flags give.
func (r certificateRequest) post(t *testing.T, from *lab.Node, flags ...string) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		t.Fatal(err)
	}
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		t.Fatal(err)
	}
	signer, usage, addresses := "kube-apiserver-client-kubelet", "client auth", []net.IP(nil)
	if r.address != "" {
		signer, usage, addresses = "kubelet-serving", "server auth", []net.IP{net.ParseIP(r.address)}
	}
	request, err := certutil.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + r.node, Organization: []string{"system:nodes"}}, nil, addresses)
	if err != nil {
		t.Fatal(err)
	}
	var annotations string
	if r.prove != nil {
		annotations = fmt.Sprintf("nodeboot/join-proof: %q", r.prove(request))
	}
	from.WriteFile(t, "/root/csr.yaml", fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s, annotations: {%s}},
  spec: {signerName: kubernetes.io/%s, usages: [digital signature, %s], request: %s}}`, r.name, annotations, signer, usage, base64.StdEncoding.EncodeToString(request)))
	from.Exec(t, append([]string{"kubectl", "create", "--validate=false", "--filename", "/root/csr.yaml"}, flags...)...)
}
