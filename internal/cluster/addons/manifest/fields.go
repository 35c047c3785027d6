package manifest

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Fields is a part of an object, as JSON decodes it.
//
// The functions here edit it in place. Those of package unstructured return copies.
type Fields = map[string]any

// Section returns the map at path, which it makes if need be.
func Section(m Fields, path ...string) Fields {
	for _, key := range path {
		next, ok := m[key].(Fields)
		if !ok {
			next = Fields{}
			m[key] = next
		}
		m = next
	}
	return m
}

// List returns the maps in the list at path.
func List(m Fields, path ...string) []Fields {
	value, _, _ := unstructured.NestedFieldNoCopy(m, path...)
	items, _ := value.([]any)
	var found []Fields
	for _, item := range items {
		if item, ok := item.(Fields); ok {
			found = append(found, item)
		}
	}
	return found
}

// Named returns the item of that name in the list at key, or nil.
func Named(m Fields, key, name string) Fields {
	for _, item := range List(m, key) {
		if Text(item, "name") == name {
			return item
		}
	}
	return nil
}

// Text returns the string at path, or "".
func Text(m Fields, path ...string) string {
	value, _, _ := unstructured.NestedString(m, path...)
	return value
}

// SetAll adds entries to the map at path.
func SetAll(m Fields, entries map[string]string, path ...string) {
	for key, value := range entries {
		Section(m, path...)[key] = value
	}
}

func appendItem(m Fields, key string, item Fields) {
	items, _ := m[key].([]any)
	m[key] = append(items, item)
}
