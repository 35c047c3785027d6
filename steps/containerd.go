package steps

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
)

// containerRuntime configures and starts containerd, and is done when CRI says so.
func containerRuntime(n *Node) engine.Step {
	var service host.Service
	var live []host.File
	return engine.Step{
		Name:     "containerd",
		Needs:    append(n.untilJoined("modules"), "binaries"),
		Input:    engine.Hash(fmt.Sprint(n.Profile.Containerd), n.Spec.Kubernetes.ImageRepository),
		Patience: 500 * time.Millisecond,
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			finding.Note, service, live, err = n.renderRuntime(ctx, v)
			if err != nil && n.Adopted {
				// Its runtime is its owner's, and may be one that the agent couldn't have set up.
				return engine.Finding{Warning: err.Error()}, nil
			}
			if err != nil {
				return finding, err
			}
			if finding.Changes, err = host.Diff(v, live...); err != nil {
				return finding, err
			}
			changes, err := service.Check(ctx, v)
			if finding.Changes = append(finding.Changes, changes...); err != nil || len(finding.Changes) > 0 {
				return finding, err
			}
			if state, err := v.Unit(ctx, containerd.Unit); err == nil && state.Sub == "start" {
				return finding, fault.Wait("containerd to start") // every boot passes through here
			}
			return finding, containerd.Dial(v.Path("/")).Ready(ctx)
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			if err := m.Write(live...); err != nil {
				return err
			}
			return service.Apply(ctx, m)
		},
	}
}

// renderRuntime renders containerd's files for the containerd and the kubeadm that are installed.
func (n *Node) renderRuntime(ctx context.Context, v host.View) (version string, service host.Service, live []host.File, err error) {
	core, err := n.coreImages(ctx, v)
	if err != nil {
		return "", service, nil, err
	}
	if version, err = artifact.Containerd().Installed(ctx, v); err != nil {
		return "", service, nil, err
	}
	settings := n.runtimeSettings(version, core.Pause)
	if service, err = settings.Service(); err != nil {
		return version, service, nil, err
	}
	live, err = settings.LiveFiles()
	return version, service, append(live, settings.StaleMirrors(v)...), err
}

func (n *Node) runtimeSettings(version, pause string) containerd.Settings {
	return containerd.Settings{Version: version, Pause: pause, Proxy: n.Proxy(), Containerd: n.Profile.Containerd}
}
