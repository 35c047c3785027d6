package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/cluster/kubeadmobjects"
	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// directRollout moves the cluster to the published revision, one turn after another.
func directRollout(e *Env) engine.Step {
	const name = "rollout"
	if e.Director == nil {
		return idleStep(name, "directed by the daemon")
	}
	director := e.Director()
	director.Addons, director.Keys = e.addonsUpdated, e.keysPublished
	return engine.Step{Name: name, Mode: engine.Duty, Advisory: true, Grace: healthGrace, Watch: director.Run, Check: director.Check}
}

const addonRevisionStep = "addon-revision"

// addonRevision holds up the steps that follow the rollout, until the steward knows how far that has come.
func addonRevision(f rollout.Following) engine.Step {
	return engine.Step{
		Name: addonRevisionStep,
		Check: func(context.Context, host.View) (engine.Finding, error) {
			if f.Addons == nil {
				return engine.Finding{}, fault.Wait("the revision of the add-ons is not known yet").Hint("see the step rollout")
			}
			return engine.Finding{}, nil
		},
	}
}

// following returns the steps that take their spec from the rollout, and not from this node.
func (e *Env) following(f rollout.Following) []engine.Step {
	forAddons := e.withSpec(f.Addons)
	forAddons.AddonsVersion, forAddons.lastGood = f.AddonsVersion, f.LastGood
	list := slices.Concat(
		issuerSteps(forAddons.withSpec(f.Issuing)),
		forAddons.Addons().Steps(),
		[]engine.Step{
			kubeadmConfig(e, f.Planes, f.Baseline.Kubernetes, f.Baseline.Applied),
			kubeadmAddons(forAddons),
			stalledUpdates(forAddons),
		},
	)
	for i := range list {
		list[i].Needs = append(slices.Clip(list[i].Needs), addonRevisionStep)
	}
	return list
}

// addonsUpdated returns nil once the named add-ons, and kubeadm's ConfigMaps, are as f has them, and work.
func (e *Env) addonsUpdated(ctx context.Context, f rollout.Following, names []string) (progress string, err error) {
	if f.Addons == nil {
		return "", fault.Wait("the revision of the add-ons can't be read from SSM")
	}
	ofKubeadm := slices.ContainsFunc(kubeadmobjects.Names(), func(name string) bool { return slices.Contains(names, name) })
	changing := slices.DeleteFunc(e.following(f), func(s engine.Step) bool {
		return !slices.Contains(names, s.Name) && s.Name != kubeadmConfigStep && (s.Name != kubeadmAddonsStep || !ofKubeadm)
	})
	for i := range changing {
		switch o := engine.Plan(ctx, e.View, changing[i:i+1])[0]; {
		case o.Err != nil && !o.Finding.InPlace: // whether it works is judged below
			return "", fmt.Errorf("%s: %w", o.Step.Name, o.Err)
		case o.Err == nil && o.Finding.Apply != nil && len(o.Finding.Changes) > 0 && f.Addons.Reconcile.Mode != spec.Report && !host.RestartsOthers(o.Finding.Changes, names):
			return "", fmt.Errorf("%s: %s", o.Step.Name, e.whyPending(o))
		}
	}
	return e.withSpec(f.Addons).addonsSettled(ctx, names)
}

// whyPending says why a change of one of the steward's steps has yet to be made: by that step's error, if it has one.
func (e *Env) whyPending(o engine.Outcome) string {
	for _, status := range e.Record().Steward {
		if status.Name == o.Step.Name && status.Error != nil {
			return status.Error.Message
		}
	}
	return "still to do: " + o.Finding.Changes[0].Summary
}
