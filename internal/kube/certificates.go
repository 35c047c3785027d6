package kube

// PreviousCertificate is the annotation in which a worker whose certificate has expired attaches
// it, in PEM, to a request that it signs with the same key.
const PreviousCertificate = "nodeboot/previous-certificate"
