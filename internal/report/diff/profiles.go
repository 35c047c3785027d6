package diff

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// group is the profiles that have the same changed settings, with the same effects.
type group struct {
	names             []string
	settings, effects []string
	// edited says that their part of the spec differs from the published one.
	edited   bool
	restarts bool
}

func (p *page) profiles() (groups []group) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.base.ProfileNames(), p.New.ProfileNames())))) {
		g := p.profile(name)
		at := slices.IndexFunc(groups, func(other group) bool {
			return slices.Equal(g.settings, other.settings) && slices.Equal(g.effects, other.effects)
		})
		if at < 0 {
			at, groups = len(groups), append(groups, g)
		}
		groups[at].names = append(groups[at].names, name)
	}
	return groups
}

func (p *page) profile(name string) group {
	before, errOld := p.base.Profile(name)
	after, errNext := p.New.Profile(name)
	switch {
	case errNext != nil:
		return group{effects: []string{"Is removed."}, edited: true}
	case errOld != nil:
		return group{effects: []string{"Is new, with the role " + string(after.Role) + "."}, edited: true}
	}
	written := func(c *spec.Cluster, merged spec.Profile) spec.ProfileSpec {
		return spec.ProfileSpec{Role: merged.Role, Match: c.Profiles[name].Match, NodeSettings: merged.NodeSettings}
	}
	g := group{settings: settings(written(p.base, before), written(p.New, after))}
	g.edited = len(g.settings) > 0
	if p.New.Reconcile.Mode == spec.Report {
		return g
	}
	effect := p.effectOn(after)
	if g.restarts = len(effect.Restarts) > 0; g.restarts {
		g.effects = append(g.effects, "Restarts "+and(effect.Restarts)+".")
	} else if effect.Changes {
		g.effects = append(g.effects, "Restarts nothing.")
	}
	if effect.Drains {
		g.effects = append(g.effects, "Drains each node first.")
	}
	return g
}

// effectOn adds up what the nodes of a profile may go through, the upgrade included.
func (p *page) effectOn(profile spec.Profile) (sum revision.Effect) {
	baseline := p.Standing.Account.Workers.Revision
	if profile.Role == spec.ControlPlane {
		baseline = p.Standing.Account.ControlPlanes.Revision
	}
	var restarts []string
	for _, old := range p.origins(baseline) {
		if _, had := old.Profiles[profile.Name]; had {
			e := revision.EffectOn(profile.Name, old, p.New)
			sum.Changes, sum.Drains, restarts = sum.Changes || e.Changes, sum.Drains || e.Drains, append(restarts, e.Restarts...)
		}
	}
	if version := p.Upgrade(); version != "" {
		restarts = append(restarts, revision.Kubelet)
		if profile.Role == spec.ControlPlane {
			restarts = append(restarts, revision.StaticPods()...)
		}
		if kubeadm.KnownPause(p.fromVersion()) != kubeadm.KnownPause(version) {
			restarts = append(restarts, revision.Containerd) // its configuration names that image
		}
		sum.Drains = sum.Drains || p.minorStep()
	}
	// Restarting etcd or the API server also restarts the static pods that depend on it.
	if slices.Contains(restarts, string(kubeadm.Etcd)) || slices.Contains(restarts, string(kubeadm.APIServer)) {
		restarts = append(restarts, string(kubeadm.APIServer), string(kubeadm.ControllerManager), string(kubeadm.Scheduler))
	}
	sum.Restarts = slices.DeleteFunc(revision.Programs(), func(program string) bool { return !slices.Contains(restarts, program) })
	return sum
}

// countInstances finds each instance's profile as its node would, under the new spec.
func (p *page) countInstances(ctx context.Context) {
	instances, err := p.Instances(ctx, p.base.Name)
	if err != nil {
		p.printf("\nEC2 could not say how many instances there are: %v\n", err)
		return
	}
	p.counts = map[string]int{}
	for _, instance := range instances {
		status, _ := ec2.ParseStatus(instance.Tags[ec2.StatusTag])
		profile, err := p.New.Select(instance.Tags, status.Profile)
		if err != nil {
			profile, err = p.base.Select(instance.Tags, status.Profile)
		}
		if err == nil && instance.State != ec2.Terminated && instance.State != ec2.ShuttingDown {
			p.counts[profile.Name]++
		}
	}
}

func (p *page) writeProfiles(groups []group) {
	for _, g := range groups {
		heading := "The profile "
		if len(g.names) > 1 {
			heading = "The profiles "
		}
		labels := make([]string, len(g.names))
		for i, name := range g.names {
			switch n := p.counts[name]; {
			case p.counts == nil:
				labels[i] = name
			case n == 1:
				labels[i] = name + " (1 instance)"
			default:
				labels[i] = fmt.Sprintf("%s (%d instances)", name, n)
			}
		}
		p.section(heading+and(labels), g.settings, g.effects)
	}
}
