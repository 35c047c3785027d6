package steps

import (
	"context"
	"path"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
	"github.com/nodeboot/nodeboot/internal/host/system/network"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const agentUnit = "nodeboot.service"

// Bake returns the steps that make this machine an image for a spec's nodes. They are a node's
// own steps, less all that depends on the instance or the profile, so an image can't differ from
// what a stock machine does at boot.
func Bake(c *spec.Cluster, v host.View) ([]engine.Step, error) {
	if inCluster(v) || v.Exists("/etc/kubernetes/pki/ca.key") {
		return nil, fault.Fail("this machine is a node of a cluster, and an image of it would hold that cluster's keys").
			Hint("bake on a new instance")
	}
	n := &Node{Spec: c, View: v, Profile: spec.Profile{Role: spec.ControlPlane, Node: c.Defaults}}
	return []engine.Step{
		unmanagedLinks(),
		files(n),
		packages(n),
		modules(n),
		binaries(n),
		programVersions(),
		containerRuntime(n),
		images(n),
		bakedManifests(n),
		n.pullStep("addon-images", []string{"containerd", "manifests"}, func(ctx context.Context, v host.View) ([]string, error) {
			return addons.Images(ctx, c, artifact.HeldManifests(v), n.Artifacts())
		}),
		enabledAgent(),
	}, nil
}

// Seal is the last of a bake: it removes what is this machine's own, and flushes the disk.
func Seal(ctx context.Context, m *host.Machine) error {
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

func unmanagedLinks() engine.Step {
	return engine.Step{
		Name: "network",
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			return engine.Found(host.Diff(v, network.Unmanaged()...))
		},
		Apply: network.Unmanage,
	}
}

// programVersions also records the programs that a package manager put there.
func programVersions() engine.Step {
	return engine.Step{
		Name:  "versions",
		Needs: []string{"binaries"},
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			record, err := artifact.Record(ctx, v)
			if err != nil {
				return engine.Finding{}, err
			}
			return engine.Found(host.Diff(v, record))
		},
		Apply: recordPrograms,
	}
}

func bakedManifests(n *Node) engine.Step {
	var wanted []host.File
	return engine.Step{
		Name: "manifests",
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			wanted = nil
			for _, id := range addons.Manifests(n.Spec, artifact.HeldManifests(v)) {
				data, err := n.Artifacts().Manifest(ctx, id)
				if err != nil {
					return engine.Finding{}, err
				}
				wanted = append(wanted, artifact.Baked(id, data)...)
			}
			return engine.Found(host.Diff(v, wanted...))
		},
		Apply: func(_ context.Context, m *host.Machine) error { return m.Write(wanted...) },
	}
}

// enabledAgent doesn't rely on user-data to start the agent: that runs on the first boot only,
// and a warm pool may stop an instance before it has.
func enabledAgent() engine.Step {
	return engine.Step{
		Name: "unit",
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			switch state, err := v.Unit(ctx, agentUnit); {
			case err != nil:
				return engine.Finding{}, err
			case state.Load == "not-found":
				return engine.Finding{}, fault.Fail("there is no %s", agentUnit).Hint("install the nodeboot package, or copy packaging/%s to /etc/systemd/system", agentUnit)
			case state.Started() || state.File != "enabled":
				return engine.Differs("enable %s, and leave it stopped", agentUnit), nil
			}
			return engine.Finding{}, nil
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			if err := m.Units.Stop(ctx, agentUnit); err != nil {
				return err
			}
			if err := m.Units.Enable(ctx, agentUnit); err != nil {
				return err
			}
			return m.Units.Reload(ctx)
		},
	}
}
