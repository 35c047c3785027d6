// Package manifest reads, edits and patches the Kubernetes objects of an add-on.
//
// It never reaches a cluster, and never sees a secret's value. Objects stay untyped, so that fields
// which are newer than the agent survive.
package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// CRDKind is the kind of the objects that define other kinds.
const CRDKind = "CustomResourceDefinition"

// Object is a Kubernetes object, and what must be known to install it.
type Object struct {
	*unstructured.Unstructured
	// IfAbsent marks an object that only has to exist. One that does is left as it is.
	IfAbsent bool
	// FromSSM names, for a Secret, the parameter that holds each key's value.
	FromSSM map[string]string
	// TrimValues removes the white space around each value from SSM that is a single line.
	TrimValues bool
	// Random names, for a Secret, a key that is given a random value unless it has one.
	Random string
}

// New returns an object with only a kind and a name. The namespace may be empty.
func New(apiVersion, kind, namespace, name string) Object {
	o := Object{Unstructured: &unstructured.Unstructured{Object: Fields{"apiVersion": apiVersion, "kind": kind}}}
	o.SetName(name)
	o.SetNamespace(namespace)
	return o
}

// Namespace returns a namespace that only has to exist.
func Namespace(name string) Object {
	o := New("v1", "Namespace", "", name)
	o.IfAbsent = true
	return o
}

// Pasted copies an object that a person wrote. One that came from `kubectl get` has fields that
// belong to the cluster it came from, and an apply would refuse them, so they are left out.
func Pasted(written Fields) Object {
	o := Object{Unstructured: &unstructured.Unstructured{Object: runtime.DeepCopyJSON(written)}}
	delete(o.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", name)
	}
	return o
}

// IsWorkload reports whether applying o starts pods.
func (o Object) IsWorkload() bool { return o.Pod() != nil }

// IsCRD reports whether o defines a kind.
func (o Object) IsCRD() bool { return o.GetKind() == CRDKind }

func (o Object) String() string {
	if o.GetNamespace() == "" {
		return o.GetKind() + " " + o.GetName()
	}
	return o.GetKind() + " " + o.GetNamespace() + "/" + o.GetName()
}

// Digest returns a short hash of values that encode as JSON. Clusters store these hashes, so the
// same values must give the same hash in every release.
func Digest(values ...any) string {
	data, err := json.Marshal(values)
	if err != nil {
		// Only YAML's .nan and .inf get here, and the API server will refuse them.
		data = []byte(err.Error())
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
