// Package settings adds to a user's spec what only the lab needs. It goes
// through fields that any user has: the agent has no lab mode.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const required = `
artifacts:
  mirror: http://` + vpc.Mirror + `
kubernetes:
  ignorePreflightErrors: [SystemVerification] # the kernel may have no config file or modules
  kubeProxy:
    conntrack: {maxPerCore: 0} # the table belongs to the machine
defaults:
  containerd:
    mirrors:
      _default: ["http://` + vpc.Registry + `"]
    config:
      plugins:
        io.containerd.cri.v1.runtime:
          restrict_oom_score_adj: true # the machine may lack CAP_SYS_RESOURCE
          disable_apparmor: true
  kubelet:
    config:
      failCgroupV1: false
      imageGCHighThresholdPercent: 100 # the disk is shared
      evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
`

// Options are the settings that differ between labs.
type Options struct {
	// Balanced makes the lab's balancer the endpoint, whatever the spec says.
	Balanced bool
	// Kubernetes, if set, is the version for a spec that names none.
	Kubernetes string
	// SHA256 pins files of the mirror, by path.
	SHA256 map[string]string
}

// Add returns the spec with the lab's settings. The spec's own values win, and lists append.
func Add(spec []byte, o Options) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(spec, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("the spec is not a YAML mapping")
	}
	root := document.Content[0]
	additions := []string{required}
	if o.Kubernetes != "" {
		additions = append(additions, fmt.Sprintf("kubernetes: {version: %q}", o.Kubernetes))
	}
	for _, file := range slices.Sorted(maps.Keys(o.SHA256)) {
		additions = append(additions, fmt.Sprintf("artifacts: {sha256: {%q: %q}}", file, o.SHA256[file]))
	}
	if o.Balanced {
		additions = append(additions, "kubernetes: {endpoint: unset}")
	}
	for _, text := range additions {
		var addition yaml.Node
		if err := yaml.Unmarshal([]byte(text), &addition); err != nil {
			return nil, err
		}
		merge(root, addition.Content[0])
	}
	if endpoint := field(field(root, "kubernetes"), "endpoint"); o.Balanced && endpoint != nil {
		endpoint.SetString(vpc.Endpoint)
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&document), encoder.Close())
	return out.Bytes(), err
}

// merge works on nodes, so that the user's scalars keep their spelling.
func merge(into, from *yaml.Node) {
	switch {
	case into.Tag == "!!null":
		*into = *from
	case into.Kind != from.Kind:
	case into.Kind == yaml.SequenceNode:
		for _, item := range from.Content {
			if !slices.ContainsFunc(into.Content, func(n *yaml.Node) bool { return n.Value == item.Value }) {
				into.Content = append(into.Content, item)
			}
		}
	case into.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(from.Content, 2) {
			if existing := field(into, pair[0].Value); existing != nil {
				merge(existing, pair[1])
			} else {
				into.Content = append(into.Content, pair...)
			}
		}
	}
}

// field returns a mapping's value for a key, or nil. It follows an alias.
func field(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case pair[0].Value != key:
		case pair[1].Kind == yaml.AliasNode:
			return pair[1].Alias
		default:
			return pair[1]
		}
	}
	return nil
}
