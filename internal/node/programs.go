package node

import (
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/programs"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// Programs returns the programs that this node is to have.
func (c Config) Programs(v host.View) programs.Set {
	return programs.Set{
		Kubernetes: c.Spec.Kubernetes.Version, Wanted: c.Versions, Joining: !state.HasJoined(v),
		Containerd: c.Profile.Containerd.Version, Runc: c.Profile.Containerd.RuncVersion,
		ControlPlane: c.ControlPlane(), Permits: c.Permits,
		Install: c.Artifacts(v).Install, Pins: c.Spec.Artifacts.SHA256,
	}
}
