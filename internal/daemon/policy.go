package daemon

import (
	"errors"
	"slices"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// These files say that the node has been ready: ever, and since it booted. They are kept apart
// from the checkpoint, so that losing the checkpoint never causes a restart.
const (
	everReadyPath = host.StateDir + "/ready"
	bootReadyPath = host.RunDir + "/ready"
)

// Why changes are held back, as status shows it.
const (
	heldAdopted    = "this node was adopted, so the agent only reports its drift"
	heldReportOnly = "reconcile.mode is report; to make the change: agent apply"
	heldDisruptive = "it needs a restart; for this node: agent apply; for all, in turn: agent rollout resume"
	heldAddon      = "it needs a restart; to make the change: agent rollout resume"
)

func noteReady(m *host.Machine) error {
	return m.Write(host.File{Path: bootReadyPath}, host.File{Path: everReadyPath})
}

// holdOnNode lets a node make any change until it is ready. From then on it may restart only what its
// turn permits.
func holdOnNode(v host.View, work Work) func([]host.Change) string {
	return func(changes []host.Change) string {
		permits := work.Leave.Restarts
		if !v.Exists(bootReadyPath) && !work.Leave.NotAtBoot && !slices.ContainsFunc(changes, func(c host.Change) bool { return c.NewDefault }) {
			// These two have only just started, so a restart disturbs nothing. A control plane's pods are left
			// out, since the other control planes may depend on them.
			permits = append(slices.Clip(permits), revision.Kubelet, revision.Containerd)
		}
		switch {
		case work.Identity.Adopted:
			return heldAdopted
		case work.ReportOnly && !work.Leave.ByHand && v.Exists(everReadyPath) && repairs(changes):
			return heldReportOnly
		case host.RestartsOthers(changes, permits):
			return heldDisruptive
		}
		return ""
	}
}

func holdOnCluster(work Work, permits []string) func([]host.Change) string {
	return func(changes []host.Change) string {
		switch {
		case work.ReportOnly && repairs(changes):
			return heldReportOnly
		case host.RestartsOthers(changes, permits):
			return heldAddon
		}
		return ""
	}
}

func repairs(changes []host.Change) bool {
	return slices.ContainsFunc(changes, func(c host.Change) bool { return !c.Initial })
}

// Forget removes what the daemon has recorded, for a node that leaves its cluster.
func Forget(m *host.Machine) error {
	return errors.Join(m.Remove(bootReadyPath), m.Remove(everReadyPath), m.Remove(checkpoint.Path), m.Remove(checkpoint.LivePath))
}
