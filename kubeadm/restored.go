package kubeadm

import (
	"maps"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

// WithFlagsOf returns s with the feature gates, and the static pods' flags, volumes and environment,
// of another ClusterConfiguration. It returns s itself if that is empty, or not in v1beta4.
func (s Settings) WithFlagsOf(configuration []byte) Settings {
	var other Fields
	if yaml.Unmarshal(configuration, &other) != nil || other["apiVersion"] != v1beta4.SchemeGroupVersion.String() {
		return s
	}
	s.Extra = replaced(s.Extra, other, "featureGates")
	for _, component := range [][]string{{"apiServer"}, {"controllerManager"}, {"scheduler"}, {"etcd", "local"}} {
		for _, field := range []string{"extraArgs", "extraVolumes", "extraEnvs"} {
			s.Extra = replaced(s.Extra, other, append(component, field)...)
		}
	}
	return s
}

// replaced returns a copy of fields that has, at a path, what other has there.
func replaced(fields, other Fields, path ...string) Fields {
	key, result := path[0], Fields{}
	maps.Copy(result, fields)
	result[key] = other[key]
	if len(path) > 1 {
		inner, _ := fields[key].(Fields)
		otherInner, _ := other[key].(Fields)
		if result[key] = replaced(inner, otherInner, path[1:]...); len(result[key].(Fields)) == 0 {
			result[key] = nil
		}
	}
	if result[key] == nil {
		delete(result, key)
	}
	return result
}
