package addons

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Object is a Kubernetes object, and what must be known to install it.
type Object struct {
	*unstructured.Unstructured
	// IfAbsent marks an object that only has to exist. One that does is left as it is.
	IfAbsent bool
	// FromSSM names, for a Secret, the parameter that holds each key's value.
	FromSSM map[string]string
	// Random names, for a Secret, a key that is given a random value unless it has one.
	Random string
}

// fields is a part of an object, as JSON decodes it.
type fields = map[string]any

const crdKind = "CustomResourceDefinition"

// IsWorkload reports whether applying o starts pods.
func (o Object) IsWorkload() bool { return o.pod() != nil }

// IsCRD reports whether o defines a kind.
func (o Object) IsCRD() bool { return o.GetKind() == crdKind }

func (o Object) String() string {
	if o.GetNamespace() == "" {
		return o.GetKind() + " " + o.GetName()
	}
	return o.GetKind() + " " + o.GetNamespace() + "/" + o.GetName()
}

func newObject(apiVersion, kind, namespace, name string) Object {
	o := Object{Unstructured: &unstructured.Unstructured{Object: fields{"apiVersion": apiVersion, "kind": kind}}}
	o.SetName(name)
	o.SetNamespace(namespace)
	return o
}

func namespace(name string) Object {
	o := newObject("v1", "Namespace", "", name)
	o.IfAbsent = true
	return o
}

// pasted copies an object that a person wrote. One that came from `kubectl get` has fields that
// belong to the cluster it came from, and that an apply would refuse.
func pasted(written fields) Object {
	o := Object{Unstructured: &unstructured.Unstructured{Object: runtime.DeepCopyJSON(written)}}
	delete(o.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", name)
	}
	return o
}

// documents splits a YAML stream.
func documents(data []byte) ([][]byte, error) {
	var docs [][]byte
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		doc, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return docs, nil
		}
		if err != nil {
			return nil, err
		}
		docs = append(docs, doc)
	}
}

// parse reads objects as kubectl does.
func parse(data []byte) ([]Object, error) {
	docs, err := documents(data)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for i, doc := range docs {
		var content fields
		if err := utilyaml.Unmarshal(doc, &content); err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
		if len(content) == 0 {
			continue
		}
		items := []fields{content}
		if text(content, "kind") == "List" {
			items = list(content, "items")
		}
		for _, item := range items {
			o := pasted(item)
			if o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
				return nil, fmt.Errorf("document %d: an object needs apiVersion, kind and metadata.name", i+1)
			}
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// marshal writes objects for a person to read, with a description in place of each secret value.
func marshal(objects []Object) ([]byte, error) {
	var out bytes.Buffer
	for _, o := range objects {
		for key, parameter := range o.FromSSM {
			section(o.Object, "stringData")[key] = "(from the SSM parameter " + parameter + ")"
		}
		if o.Random != "" {
			section(o.Object, "stringData")[o.Random] = "(random)"
		}
		doc, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o, err)
		}
		out.WriteString("---\n")
		out.Write(doc)
	}
	return out.Bytes(), nil
}

// Digest returns a short hash of values that encode as JSON.
func Digest(values ...any) string {
	data, err := json.Marshal(values)
	if err != nil {
		// Only YAML's .nan and .inf get here, and an apply will refuse them in its own words.
		data = []byte(err.Error())
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// section returns the map at path, which it makes if need be.
func section(m fields, path ...string) fields {
	for _, key := range path {
		next, ok := m[key].(fields)
		if !ok {
			next = fields{}
			m[key] = next
		}
		m = next
	}
	return m
}

// list returns the maps in the list at key. Changing them changes m.
func list(m fields, key string) []fields {
	items, _ := m[key].([]any)
	var found []fields
	for _, item := range items {
		if item, ok := item.(fields); ok {
			found = append(found, item)
		}
	}
	return found
}

func add(m fields, key string, item fields) {
	items, _ := m[key].([]any)
	m[key] = append(items, item)
}

// named returns the item of that name in the list at key, or nil.
func named(m fields, key, name string) fields {
	for _, item := range list(m, key) {
		if text(item, "name") == name {
			return item
		}
	}
	return nil
}

func text(m fields, path ...string) string {
	value, _, _ := unstructured.NestedString(m, path...)
	return value
}

// setAll adds entries to the map at path.
func setAll(m fields, entries map[string]string, path ...string) {
	for key, value := range entries {
		section(m, path...)[key] = value
	}
}
