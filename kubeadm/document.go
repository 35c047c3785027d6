package kubeadm

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"
)

// Fields is free-form YAML: an upstream type's own fields, by their JSON names.
type Fields = map[string]any

// document renders a typed configuration with extra merged over it.
//
// The types are those of the newest Kubernetes, and several of them marshal every field. Zero
// values are dropped, so that an older kubeadm or kubelet meets no field that it doesn't know.
func document[T any](typed T, extra Fields) ([]byte, error) {
	data, err := json.Marshal(typed)
	if err != nil {
		return nil, err
	}
	var fields Fields
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	prune(fields)
	return yaml.Marshal(merge(fields, extra))
}

func prune(fields Fields) {
	for key, value := range fields {
		if inner, ok := value.(Fields); ok {
			if prune(inner); len(inner) == 0 {
				delete(fields, key)
			}
			continue
		}
		switch value {
		case nil, "", "0", "0s", 0.0, false:
			delete(fields, key)
		}
	}
}

// merge lays over on base, and changes neither. Maps merge by key. Lists replace, except
// certSANs, which is appended to, and extraArgs, where over replaces only the flags that it names.
func merge(base, over Fields) Fields {
	merged := Fields{}
	maps.Copy(merged, base)
	for key, value := range over {
		switch value := value.(type) {
		case Fields:
			old, _ := merged[key].(Fields)
			merged[key] = merge(old, value)
		case []any:
			old, _ := merged[key].([]any)
			switch {
			case len(old) == 0:
			case key == "certSANs":
				value = slices.Concat(old, value)
			case key == "extraArgs":
				value = slices.Concat(withoutFlags(old, value), value)
			}
			merged[key] = value
		default:
			merged[key] = value
		}
	}
	return merged
}

// withoutFlags returns those of args whose names are not among the others.
func withoutFlags(args, others []any) []any {
	name := func(arg any) any {
		fields, _ := arg.(Fields)
		return fields["name"]
	}
	return slices.DeleteFunc(slices.Clone(args), func(arg any) bool {
		return slices.ContainsFunc(others, func(other any) bool { return name(other) == name(arg) })
	})
}

// stream joins rendered documents into one file, and stops at the first error.
func stream(documents ...func() ([]byte, error)) ([]byte, error) {
	var parts [][]byte
	for _, render := range documents {
		part, err := render()
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return bytes.Join(parts, []byte("---\n")), nil
}
