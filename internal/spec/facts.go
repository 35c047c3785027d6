package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Facts are the settings that exist only after `terraform apply`, and that restart a program when they
// change. They are defaults under the spec.
//
// A revision's text is the spec as it was written, followed by the facts if there are any. So a change to
// either is a new revision, which is rolled out and undone like any other.
type Facts struct {
	IRSA     IRSA     `json:"irsa,omitzero"`
	CertSANs []string `json:"certSANs,omitempty"`
}

// factsMark comes between the spec and the facts. No YAML can hold it, in UTF-8 or in UTF-16.
const factsMark = "\x00\x00\x00nodeboot facts v1\n"

// Valid reports whether the facts are what the spec's fields of the same names would accept.
func (f Facts) Valid() bool {
	return (f.IRSA == IRSA{} || f.IRSA.wellFormed()) &&
		!slices.ContainsFunc(f.CertSANs, func(name string) bool { return !isHost(strings.TrimPrefix(name, "*.")) })
}

// Empty reports whether the facts add nothing to a spec.
func (f Facts) Empty() bool { return f.IRSA == IRSA{} && len(f.CertSANs) == 0 }

// With returns a revision's text, with these facts in place of any that it had.
func (f Facts) With(text []byte) []byte {
	if f.Empty() {
		return Written(text)
	}
	encoded, _ := json.Marshal(f) // strings always encode
	return slices.Concat(Written(text), []byte(factsMark), encoded)
}

// Written returns the spec in a revision's text, as the user wrote it.
func Written(text []byte) []byte {
	written, _, _ := bytes.Cut(text, []byte(factsMark))
	return written
}

// splitFacts leaves damaged facts in the text, where the YAML reader refuses them.
func splitFacts(text []byte) ([]byte, Facts) {
	var f Facts
	written, encoded, _ := bytes.Cut(text, []byte(factsMark))
	if json.Unmarshal(encoded, &f) != nil || !f.Valid() {
		return text, Facts{}
	}
	return written, f
}

func (f Facts) addTo(c *Cluster) {
	f.IRSA.Issuer = strings.TrimSuffix(f.IRSA.Issuer, "/")
	c.IRSA = cmp.Or(c.IRSA, f.IRSA)
	for _, name := range f.CertSANs {
		if name = strings.ToLower(name); !slices.Contains(c.Kubernetes.CertSANs, name) {
			c.Kubernetes.CertSANs = append(slices.Clip(c.Kubernetes.CertSANs), name)
		}
	}
}
