package kubelet

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Keeper keeps the kubelet's unit and settings as the spec has them. Joining starts the kubelet;
// from then on the Keeper keeps it running. It is not for concurrent use.
type Keeper struct {
	// Settings returns the settings for a machine.
	Settings func(Machine) Settings
	// ShouldRun reports whether the kubelet has all that it needs to run.
	ShouldRun func(host.View) bool
	// IsNew reports whether the machine has yet to begin joining a cluster.
	IsNew func(host.View) bool

	monitor Monitor
	// Rendering is most of an idle node's work, so its result is kept until the machine changes.
	renderedFor  Machine
	service      unit.Service
	registration []host.File
	settings     Settings
	allocation   layerCache[allocation]
	shutdown     layerCache[[]host.File]
}

// Check finds how the kubelet differs from its settings, or why it keeps exiting.
func (k *Keeper) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	if err := k.render(v); err != nil {
		return engine.Finding{}, err
	}
	withoutShutdown := append([]host.File{{Path: shutdownConfig}}, k.service.Files...)
	shutdown, err := k.shutdown.get(configLayers(v, withoutShutdown), k.settings.shutdownFiles)
	if err != nil {
		return engine.Finding{}, err
	}
	files := slices.Concat(k.registration, shutdown)
	if k.IsNew(v) {
		if err := k.settings.checkCgroups(ctx, v, k.service.Files); err != nil {
			return engine.Finding{}, err
		}
		startup, err := k.settings.Startup()
		if err != nil {
			return engine.Finding{}, err
		}
		files = append(files, startup)
	} else if k.ShouldRun(v) { // until then kubeadm may be writing it
		files = append(files, PrivateConfig(v)...)
	}
	finding, err := engine.Files(v, files...)
	if err != nil {
		return finding, err
	}
	service := k.service
	service.Files, service.IfStarted = slices.Concat(service.Files, UnitFile(v)), !k.ShouldRun(v)
	more, err := k.checkService(ctx, v, service)
	MarkNewDefaults(v, more.Changes)
	if finding.Then(more); err != nil || len(finding.Changes) > 0 || service.IfStarted {
		return finding, err
	}
	return finding, k.monitor.Check(ctx, v)
}

// checkService finds how the unit differs, and which state files would keep it from starting.
func (k *Keeper) checkService(ctx context.Context, v host.View, service unit.Service) (engine.Finding, error) {
	finding, err := service.Check(ctx, v)
	if err != nil {
		return finding, err
	}
	state, err := v.Unit(ctx, Unit)
	if err != nil {
		return finding, err
	}
	var exit string
	if state.Started() && !state.Running() {
		if err := k.monitor.Check(ctx, v); err != nil {
			exit = err.Error()
		}
	}
	// Settings that don't parse make the kubelet exit before it reads any state, and it says why.
	if a, err := k.allocation.get(configLayers(v, service.Files), k.settings.allocation); err == nil {
		dir, starting := cmp.Or(k.settings.Flags["root-dir"], kubeadm.KubeletDir), len(finding.Changes) > 0 || !state.Running()
		if stale := findStale(v, dir, a, starting, exit); len(stale) > 0 {
			finding = withoutState(finding, state, stale)
		}
	}
	return finding, nil
}

func (k *Keeper) render(v host.View) error {
	machine, err := ReadMachine(v)
	if err != nil || machine == k.renderedFor {
		return err
	}
	settings := k.Settings(machine)
	service, err := settings.Service()
	if err != nil {
		return err
	}
	registration, err := settings.Registration()
	if err != nil {
		return err
	}
	k.renderedFor, k.service, k.registration, k.settings = machine, service, registration, settings
	return nil
}

// CheckFlags refuses a flag that the installed kubelet no longer has. `agent validate` can't tell
// when the spec leaves the version to the image.
func CheckFlags(ctx context.Context, v host.View, flags map[string]string) error {
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		removed := spec.KubeletFlagRemovedIn(flag)
		if removed == 0 {
			continue
		}
		installed, err := artifact.Kubelet("").Installed(ctx, v)
		if err != nil {
			return err
		}
		if have, err := version.ParseGeneric(installed); err == nil && int(have.Minor()) >= removed {
			return fault.Fail("the flag --%s was removed in Kubernetes 1.%d, and this kubelet is %s", flag, removed, installed).
				Hint("take it out of kubelet.extraArgs")
		}
	}
	return nil
}
