package kubeadm

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

// IssuerFlag names the issuers whose service account tokens an API server accepts. The first one signs.
const IssuerFlag = "service-account-issuer"

// IssuersAnnotation, on the API server's static pod, holds the Issuers that the agent has added.
const IssuersAnnotation = "nodeboot/issuers"

// Issuers lists URLs with spaces between them, so that a struct which holds it can be compared.
type Issuers string

// List returns the URLs, oldest first.
func (i Issuers) List() []string { return strings.Fields(string(i)) }

// Has reports whether an issuer is in the list.
func (i Issuers) Has(issuer string) bool { return slices.Contains(i.List(), issuer) }

// With returns the list with those issuers added that it lacks.
func (i Issuers) With(issuers ...string) Issuers {
	for _, issuer := range issuers {
		if issuer != "" && !i.Has(issuer) {
			i = Issuers(strings.TrimSpace(string(i) + " " + issuer))
		}
	}
	return i
}

// OwnIssuers returns those that the ClusterConfiguration gives the API server: its flags, or kubeadm's default.
func (s Settings) OwnIssuers() (issuers []string) {
	config, err := s.typed()
	if err != nil {
		return nil // whatever renders the configuration reports that
	}
	for _, arg := range config.APIServer.ExtraArgs {
		if strings.ReplaceAll(arg.Name, "_", "-") == IssuerFlag {
			issuers = append(issuers, arg.Value)
		}
	}
	if issuers == nil {
		return []string{"https://kubernetes.default.svc." + cmp.Or(config.Networking.DNSDomain, v1beta4.DefaultServiceDNSDomain)}
	}
	return issuers
}

// MutatingPolicyVersion returns the API version in which a version of Kubernetes serves a
// MutatingAdmissionPolicy, once it has the flags of [Settings.IssuersPatch]. It is "" before 1.34.
func MutatingPolicyVersion(kubernetes string) string {
	switch minor := minorOf(kubernetes); {
	case minor >= 36:
		return "v1"
	case minor >= 34:
		return "v1beta1"
	}
	return ""
}

// IssuersPatch returns a JSON patch that has the API server of s.Version sign as one issuer, if that isn't
// "", and accept the others besides its own. It is nil if there are none.
//
// These can't be extraArgs. Several releases of kubeadm sort repeated flags, and a node that joins would
// take them from the cluster's configuration, which is written only after every control plane has had its turn.
func (s Settings) IssuersPatch(signer string, accepted Issuers) []byte {
	if accepted = accepted.With(signer); accepted == "" {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	patch := []operation{{"add", "/metadata/annotations/" + strings.ReplaceAll(IssuersAnnotation, "/", "~1"), string(accepted)}}
	addFlag := func(position, flag string) {
		patch = append(patch, operation{"add", "/spec/containers/0/command/" + position, "--" + flag})
	}
	own := s.OwnIssuers()
	for _, issuer := range accepted.List() {
		switch {
		case slices.Contains(own, issuer): // the API server refuses an issuer that is given twice
		case issuer == signer:
			addFlag("1", IssuerFlag+"="+issuer)
		default:
			addFlag("-", IssuerFlag+"="+issuer)
		}
	}
	// These stay when roles are turned off, since the steward needs them to remove its policies. Both flags
	// add to an earlier one of their name. 1.36 serves the beta for the sake of an upgrade from 1.35.
	minor := minorOf(s.Version)
	if minor == 34 || minor == 35 {
		addFlag("-", "feature-gates=MutatingAdmissionPolicy=true")
	}
	if minor >= 34 && minor <= 36 {
		addFlag("-", "runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	encoded, _ := json.MarshalIndent(patch, "", "  ") // strings always encode
	return append(encoded, '\n')
}
