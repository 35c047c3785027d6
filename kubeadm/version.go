package kubeadm

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// CheckSkew reports why a node of one version may not join a cluster of another.
func CheckSkew(node, cluster string, controlPlane bool) error {
	n, err := version.ParseGeneric(node)
	if err != nil {
		return fmt.Errorf("this node's Kubernetes version: %w", err)
	}
	c, err := version.ParseGeneric(cluster)
	if err != nil {
		return fmt.Errorf("the cluster's Kubernetes version: %w", err)
	}
	switch behind := int(c.Minor()) - int(n.Minor()); {
	case behind < 0:
		return fmt.Errorf("this node has Kubernetes %s, a newer minor than the cluster's %s", n, c)
	case behind > 3, behind > 0 && controlPlane:
		return fmt.Errorf("this node has Kubernetes %s, too old for the cluster's %s", n, c)
	}
	return nil
}

// minorOf returns a version's minor number, or 0 if it can't be parsed.
func minorOf(kubernetes string) uint {
	v, err := version.ParseGeneric(kubernetes)
	if err != nil {
		return 0
	}
	return v.Minor()
}
