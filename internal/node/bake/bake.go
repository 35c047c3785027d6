// Package bake does what only a machine that is to become an image needs.
package bake

import (
	"context"
	"path"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
	"github.com/nodeboot/nodeboot/internal/node/disks"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Allowed refuses a machine whose image would hold a cluster's keys, or this instance's disks.
func Allowed(v host.View) error {
	if state.InCluster(v) || v.Exists(kubeadm.PKIDir+"/ca.key") {
		return fault.Fail("this machine is a node of a cluster, and an image of it would hold that cluster's keys").
			Hint("bake on a new instance")
	}
	if v.Exists(disks.LayoutPath) {
		return fault.Fail("the agent has set up disks on this machine, which an image of it would expect to find").Hint("bake on a new instance")
	}
	return nil
}

// CheckUnit finds whether the agent's unit is enabled and stopped. User-data can't be relied on to
// start it: that runs on the first boot only, and a warm pool may stop an instance before it has.
func CheckUnit(ctx context.Context, v host.View) (engine.Finding, error) {
	switch agent, err := v.Unit(ctx, host.AgentUnit); {
	case err != nil:
		return engine.Finding{}, err
	case agent.Load == "not-found":
		return engine.Finding{}, fault.Fail("there is no %s", host.AgentUnit).
			Hint("install the nodeboot package, or run: sudo agent install")
	case agent.Started() || agent.File != "enabled":
		return engine.Fix(engine.OnMachine(enableUnit), "enable %s, and leave it stopped", host.AgentUnit), nil
	}
	return engine.Finding{}, nil
}

func enableUnit(ctx context.Context, m *host.Machine) error {
	if err := m.Units.Stop(ctx, host.AgentUnit); err != nil {
		return err
	}
	if err := m.Units.Enable(ctx, host.AgentUnit); err != nil {
		return err
	}
	return m.Units.Reload(ctx)
}

// Seal ends a bake: it removes what identifies this machine and any secret that the daemon wrote,
// and flushes the disk. The record of what the spec's files replaced stays, for the node to use.
func Seal(ctx context.Context, m *host.Machine) error {
	if err := m.RemoveSecrets(); err != nil {
		return err
	}
	entries, _ := m.ReadDir(host.StateDir) // there is none unless the daemon has run here
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			if err := m.Remove(path.Join(host.StateDir, entry.Name())); err != nil {
				return err
			}
		}
	}
	if err := distro.ForgetMachine(m); err != nil {
		return err
	}
	_, err := m.Run(ctx, "sync", "--file-system", "/var/lib/containerd")
	return err
}
