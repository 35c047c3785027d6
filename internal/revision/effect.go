package revision

import (
	"reflect"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// Effect is what going from one revision to another does to a node of one profile.
type Effect struct {
	// Changes is false if nothing on the node differs.
	Changes bool
	// Restarts names the programs whose settings differ, in the order of [Programs].
	Restarts []string
	// Drains says that the node's pods are moved away first.
	Drains bool
	// Downloads says that the node needs new programs or images.
	Downloads bool
	// NewPulls says that images are fetched in another way, so none can be fetched ahead of the change.
	NewPulls bool
}

// EffectOn compares two specs as a node of a profile sees them. It leaves out kubernetes.version, since
// what that does depends on what the node runs. If old is nil or lacks the profile, all may differ.
func EffectOn(profile string, old, next *spec.Cluster) Effect {
	after, err := next.Profile(profile)
	if err != nil {
		return Effect{Changes: true}
	}
	all := []string{Containerd, Kubelet}
	if after.Role == spec.ControlPlane {
		all = Programs()
	}
	if old == nil {
		return Effect{Changes: true, Restarts: all}
	}
	before, err := old.Profile(profile)
	was, is := old.Kubernetes, next.Kubernetes
	if was.Version, is.Version = "", ""; err != nil || !reflect.DeepEqual(before, after) || !reflect.DeepEqual(was, is) {
		return Effect{Changes: true, Restarts: all}
	}
	return Effect{}
}
