package kube

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
)

// PreviousCertificate is the annotation in which a worker whose certificate has expired attaches
// it, in PEM, to a request that it signs with the same key.
const PreviousCertificate = "nodeboot/previous-certificate"

// JoinProof is the annotation in which a worker proves which instance its certificate request comes from.
const JoinProof = "nodeboot/join-proof"

// RequireJoinProof names a ConfigMap in kube-system that the founder of a cluster creates. While it
// exists, workers need a JoinProof unless the spec says otherwise. A cluster that an older agent
// founded lacks it, since its workers' images may hold an agent that sends no proof.
const RequireJoinProof = "nodeboot-require-join-proof"

// Approved reports whether somebody has approved a certificate request. It may not be signed yet.
func Approved(csr *certificatesv1.CertificateSigningRequest) bool {
	return slices.ContainsFunc(csr.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type == certificatesv1.CertificateApproved
	})
}

// CachePendingRequests returns a new cache of the certificate requests that nobody has approved or denied.
func (c *Client) CachePendingRequests() *Cache[*certificatesv1.CertificateSigningRequest] {
	return newCache(c.CertificatesV1().CertificateSigningRequests(), func(csr *certificatesv1.CertificateSigningRequest) bool {
		pending := len(csr.Status.Conditions) == 0
		if csr.ManagedFields = nil; !pending {
			csr.Annotations, csr.Spec.Request, csr.Status.Certificate = nil, nil, nil
		}
		return pending
	})
}
