package csrapprover

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/cluster/jointoken"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	nodePrefix = "system:node:"
	nodesGroup = "system:nodes"
)

// request is a well-formed request for a kubelet's certificate.
type request struct {
	*certificatesv1.CertificateSigningRequest
	content *x509.CertificateRequest
	node    string
	// proof is that of a request for a client certificate, unless noProof says why it has none.
	proof   sts.Proof
	noProof error
	// origin is zero for a serving certificate, which the node asks for under its own name.
	origin origin
}

func (r request) serving() bool { return r.Spec.SignerName == certificatesv1.KubeletServingSignerName }

func (r request) kind() string {
	if r.serving() {
		return "serving"
	}
	return "client"
}

// concerns reports whether the steward judges a request at all. A kubelet's renewal of its own
// client certificate is left to the controller manager.
func concerns(csr *certificatesv1.CertificateSigningRequest) bool {
	switch csr.Spec.SignerName {
	case certificatesv1.KubeletServingSignerName:
		return true
	case certificatesv1.KubeAPIServerClientKubeletSignerName:
		return slices.Contains(csr.Spec.Groups, jointoken.Group)
	}
	return false
}

// parse refuses a request that asks for anything more than a kubelet would.
func parse(csr *certificatesv1.CertificateSigningRequest) (request, error) {
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil {
		return request{}, errors.New("it is not PEM")
	}
	content, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || content.CheckSignature() != nil {
		return request{}, errors.New("it is not a request signed by its own key")
	}
	name, ok := strings.CutPrefix(content.Subject.CommonName, nodePrefix)
	if !ok || len(validation.IsDNS1123Subdomain(name)) > 0 || !slices.Equal(content.Subject.Organization, []string{nodesGroup}) {
		return request{}, errors.New("its subject is not a node's")
	}
	r := request{CertificateSigningRequest: csr, content: content, node: name}

	if text, attached := csr.Annotations[kube.JoinProof]; attached {
		r.proof, r.noProof = sts.Parse(text)
	} else {
		r.noProof = errNoProof
	}
	purpose := certificatesv1.UsageClientAuth
	if r.serving() {
		purpose = certificatesv1.UsageServerAuth
	}
	for _, usage := range csr.Spec.Usages {
		if usage != purpose && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return request{}, fmt.Errorf("it asks for the usage %q", usage)
		}
	}
	switch hosts := len(content.DNSNames) + len(content.IPAddresses); {
	case len(content.EmailAddresses)+len(content.URIs) > 0, hosts > 0 && !r.serving():
		return request{}, errors.New("it has names that such a certificate doesn't take")
	case r.serving() && (csr.Spec.Username != content.Subject.CommonName || !slices.Contains(csr.Spec.Groups, nodesGroup)):
		return request{}, fmt.Errorf("%q made it, not the node %s", csr.Spec.Username, name)
	}
	return r, nil
}
