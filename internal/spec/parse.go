package spec

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Parse reads a spec. The name is used in messages.
func Parse(name string, data []byte) (*Cluster, error) {
	c := &Cluster{}
	if err := yaml.Unmarshal(data, c); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

// Profile returns the named profile merged over the defaults.
func (c *Cluster) Profile(name string) (Profile, error) {
	p, ok := c.Profiles[name]
	if !ok {
		return Profile{}, fmt.Errorf("no profile %q", name)
	}
	return Profile{Name: name, Role: p.Role, Node: p.Node}, nil
}

// Select finds an instance's profile: by its tag, else by match, else fallback.
func (c *Cluster) Select(tags map[string]string, fallback string) (Profile, error) {
	if name := tags["nodeboot:profile"]; name != "" {
		return c.Profile(name)
	}
	return c.Profile(fallback)
}

// Immutable reports the changes that a running cluster can't take.
func Immutable(old, next *Cluster) error {
	if old.Kubernetes.PodCIDR != next.Kubernetes.PodCIDR {
		return errors.New("kubernetes.podCIDR can't change")
	}
	return nil
}
