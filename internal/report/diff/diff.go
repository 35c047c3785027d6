// Package diff is `agent diff`: it says what publishing a spec would do to a cluster, from SSM and the
// instances' tags alone.
package diff

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/publish"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Proposal is a spec that may be published.
type Proposal struct {
	publish.Change
	// Text is the new spec's, and Published that of the spec in SSM, if there is one.
	Text, Published []byte
	// NewID says that the cluster ID would be replaced by a given one.
	NewID bool
	// Refused says that publish would refuse it.
	Refused bool
}

// Report is what publishing would do.
type Report struct {
	// Screen is safe to print: it has no secret and no control character.
	Screen  string
	Changes bool
}

// page is a report that is being written.
type page struct {
	Proposal
	// base is the spec whose settings the new ones are compared with.
	base *spec.Cluster
	// counts has the number of instances by profile. It is nil if EC2 can't be asked.
	counts map[string]int
	text   strings.Builder
}

func (p *page) printf(format string, args ...any) { fmt.Fprintf(&p.text, format, args...) }

// New compares a spec with its cluster.
func New(ctx context.Context, proposal Proposal) Report {
	p := &page{Proposal: proposal, base: cmp.Or(proposal.Old, proposal.Standing.InForce())}
	changes := p.write(ctx)
	return Report{Screen: redact.Controls(redact.Secrets(p.text.String())), Changes: changes}
}

func (p *page) write(ctx context.Context) (changes bool) {
	name, next := p.New.Name, revision.Name(p.Text)
	switch {
	case p.NewCluster || p.base == nil && p.Published == nil:
		p.printf("Revision %s would start the cluster %s, with the profiles %s.\n", next, name, strings.Join(p.New.ProfileNames(), ", "))
		return true
	case p.base == nil:
		p.printf("Revision %s would replace the unusable spec of %s. Nodes keep their own last spec, so what it changes is unknown.\n", next, name)
		return true
	case p.NewID || p.NoID:
		p.printf("Publishing would set the cluster ID of %s.\n", name)
		changes = true
	}
	cluster, profiles := clusterSettings(p.base, p.New), p.profiles()
	edited := len(cluster) > 0 || slices.ContainsFunc(profiles, func(g group) bool { return g.edited })
	switch published := revision.Name(p.Published); {
	case published == next:
		p.printf("Revision %s of %s is published already.\n", next, name)
	case p.Old == nil:
		p.printf("Revision %s would replace the unusable spec of %s. It is compared with revision %s, which is in force.\n",
			next, name, p.Standing.Account.ControlPlanes.Revision)
		edited = true
	case !edited:
		p.printf("Revision %s of %s differs from the published %s only in how it is written.\n", next, name, published)
	default:
		p.printf("Revision %s would replace %s as the spec of %s.\n", next, published, name)
	}
	p.unfinished(edited)
	if !edited {
		return changes
	}

	p.section("The cluster", cluster, p.clusterEffects())
	p.countInstances(ctx)
	p.writeProfiles(profiles)
	if !p.Refused {
		p.upgrade(ctx)
		p.pace(profiles)
	}
	return true
}

// unfinished tells of a rollout that the new revision would take over from.
func (p *page) unfinished(edited bool) {
	a := p.Standing.Account
	if a.Phase == "" || a.Phase == rendezvous.Done {
		return
	}
	p.printf("The rollout of %s is %s; see agent rollout status %s.\n", a.Seen, a.Phase, p.New.Name)
	if edited && a.Seen != a.Workers.Revision {
		p.printf("Nodes may still run %s, so restarts are counted from that revision too.\n", a.Workers.Revision)
	}
}

// section prints a heading, the settings that change, and what that does.
func (p *page) section(heading string, settings, effects []string) {
	if len(settings)+len(effects) == 0 {
		return
	}
	p.printf("\n%s\n", heading)
	for _, line := range slices.Concat(settings, effects) {
		p.printf("  %s\n", strings.ReplaceAll(line, "\n", "\n  "))
	}
}

// origins returns the specs that nodes may be on: a baseline, and the target of an unfinished rollout.
func (p *page) origins(baseline string) []*spec.Cluster {
	known := []*spec.Cluster{p.Standing.Specs[baseline], p.Standing.Specs[p.Standing.Account.Target]}
	for i := range known {
		known[i] = cmp.Or(known[i], p.base)
	}
	return slices.Compact(known)
}

func (p *page) clusterEffects() (lines []string) {
	if p.New.Reconcile.Mode == spec.Report {
		return nil
	}
	var names []string
	for _, old := range p.origins(p.Standing.Account.Workers.Revision) {
		effect := revision.ClusterEffect(old, p.New)
		if effect.KubeProxy || p.Upgrade() != "" && p.New.Kubeadm().HasKubeProxy() {
			names = append(names, "kube-proxy")
		}
		if effect.CoreDNS || p.Upgrade() != "" && p.New.Kubeadm().HasCoreDNS() {
			names = append(names, "coredns")
		}
		names = append(names, effect.Addons...)
	}
	if len(names) > 0 {
		lines = append(lines, "Updates "+and(slices.Compact(slices.Sorted(slices.Values(names))))+", unless GitOps has taken over.")
	}
	return lines
}

// pace says when and how fast the nodes would follow.
func (p *page) pace(profiles []group) {
	var workers int
	for name, n := range p.counts {
		if p.New.Profiles[name].Role == spec.Worker {
			workers += n
		}
	}
	var lines []string
	if p.New.Reconcile.Mode == spec.Report {
		lines = append(lines, "Running nodes only report these changes, since reconcile.mode is report.")
	} else if slices.ContainsFunc(profiles, func(g group) bool { return g.restarts }) {
		atOnce := p.New.Rollout.MaxUnavailable
		if p.counts != nil {
			atOnce = fmt.Sprint(p.New.Rollout.AtOnce(workers))
		}
		lines = append(lines, "One node goes first. Control planes then restart one at a time, and workers "+atOnce+" at a time.")
	}
	if p.New.Rollout.Mode == spec.RolloutManual {
		lines = append(lines, "The rollout waits for agent rollout resume, since rollout.mode is manual.")
	}
	if len(lines) > 0 {
		p.printf("\n%s\n", strings.Join(lines, "\n"))
	}
}

// and joins words as in a sentence.
func and(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}
