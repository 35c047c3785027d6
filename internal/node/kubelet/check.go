package kubelet

import (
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
)

// Keeper keeps the kubelet's unit and settings as the spec has them. Joining starts the kubelet;
// from then on the Keeper keeps it running. It is not for concurrent use.
type Keeper struct {
	// Settings returns the settings for a machine.
	Settings func(Machine) Settings
	// ShouldRun reports whether the kubelet has all that it needs to run.
	ShouldRun func(host.View) bool

	monitor Monitor
	// Rendering is most of an idle node's work, so its result is kept until the machine changes.
	renderedFor  Machine
	service      unit.Service
	registration []host.File
}

// Check finds how the kubelet differs from its settings, or why it keeps exiting.
func (k *Keeper) Check(ctx context.Context, v host.View) (engine.Finding, error) {
	if err := k.render(v); err != nil {
		return engine.Finding{}, err
	}
	finding, err := engine.Files(v, k.registration...)
	if err != nil {
		return finding, err
	}
	service := k.service
	service.Files, service.IfStarted = slices.Concat(service.Files, UnitFile(v)), !k.ShouldRun(v)
	more, err := service.Check(ctx, v)
	if finding.Then(more); err != nil || len(finding.Changes) > 0 || service.IfStarted {
		return finding, err
	}
	return finding, k.monitor.Check(ctx, v)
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
	k.renderedFor, k.service, k.registration = machine, service, registration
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
