package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/cluster/publish"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

// This file compares a spec with what AWS holds of its cluster, for publish and diff.

// publishFlags say where a spec goes. agent diff has them too.
type publishFlags struct {
	prefix, region, id string
	newCluster         bool
}

func (f *publishFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.newCluster, "new-cluster", false, "replace the cluster ID, so that new instances start a new cluster")
	command.Flags().StringVar(&f.id, "id", "", "put back a cluster ID that was deleted or replaced")
	command.Flags().StringVar(&f.prefix, "prefix", "", "the path in SSM (default /nodeboot/NAME)")
	command.Flags().StringVar(&f.region, "region", "", "the AWS region (default from the environment or profile)")
}

func (f publishFlags) check(c *cobra.Command) error {
	if err := rendezvous.CheckPrefix(f.prefix); c.Flags().Changed("prefix") && err != nil {
		return usageError("%w", err)
	}
	if err := rendezvous.CheckID(f.id); c.Flags().Changed("id") && err != nil {
		return usageError("--id: %w", err)
	}
	if f.id != "" && f.newCluster {
		return usageError("--id keeps a cluster, and --new-cluster replaces it: pass one of them")
	}
	return nil
}

// follow returns the command that waits for a cluster's rollout.
func (f publishFlags) follow(cluster string) string {
	return strings.Join(append([]string{"agent rollout status", cluster, "--wait"}, placeFlags(f.prefix, f.region)...), " ")
}

// proposal is a valid spec, and what AWS holds of its cluster.
type proposal struct {
	publish.Change
	flags     publishFlags
	text      []byte
	published published
	store     *rendezvous.Store
	awsRegion string
}

// propose reads the spec in a file, and all that it is to be compared with. It writes nothing.
func (f publishFlags) propose(c *cobra.Command, file string) (*proposal, error) {
	ctx := c.Context()
	if err := f.check(c); err != nil {
		return nil, err
	}
	next, text, err := readSpec(file)
	if err != nil {
		return nil, err
	}
	if err := checkPatches(c, file, text, downloader(next)); err != nil {
		return nil, err
	}
	session, err := aws.OnLaptop(ctx, f.region)
	if err != nil {
		return nil, err
	}
	store := rendezvous.New(ssm.New(session), cmp.Or(f.prefix, rendezvous.DefaultPrefix(next.Name)))
	published, err := readPublished(ctx, store, f.newCluster || f.id != "")
	if err != nil {
		return nil, err
	}
	if !published.facts.Empty() {
		text = published.facts.With(text)
		if next, err = validate.Spec(file, text); err != nil {
			return nil, err
		}
	}
	for _, warning := range validate.Warnings(next) {
		warn(c, warning)
	}
	var standing publish.Standing
	if id := cmp.Or(f.id, published.id); id != "" && !f.newCluster {
		if standing, err = publish.ReadStanding(ctx, store.Records(id), published.text); err != nil {
			return nil, err
		}
	}
	if standing.Unknown != nil {
		warn(c, fmt.Sprintf("can't read what the cluster runs, so the steward may refuse what passes here: %v", standing.Unknown))
	}
	if published.exists && published.spec == nil && !f.newCluster {
		warn(c, "the spec in SSM is unusable, so the change was not checked against it")
	}
	return &proposal{flags: f, text: text, published: published, store: store, awsRegion: session.Config.Region, Change: publish.Change{
		Old: published.spec, New: next, Standing: standing, Instances: listOnce(ec2.New(session)),
		NewCluster: f.newCluster && published.exists, NoID: published.noID && !f.newCluster && f.id == "", EarlierIDs: published.earlierIDs,
	}}, nil
}

// listOnce asks EC2 for each cluster's instances only once.
func listOnce(client *ec2.Client) func(context.Context, string) ([]ec2.Instance, error) {
	known := map[string][]ec2.Instance{}
	return func(ctx context.Context, cluster string) (instances []ec2.Instance, err error) {
		if instances, asked := known[cluster]; asked {
			return slices.Clone(instances), nil
		}
		if instances, err = client.Cluster(ctx, cluster); err == nil {
			known[cluster] = slices.Clone(instances)
		}
		return instances, err
	}
}

// review fails if the spec must not be published. It prints the risks that a person should agree to
// first, and reports whether there are any.
func (p *proposal) review(c *cobra.Command) (risky bool, err error) {
	risks, err := p.Review(c.Context())
	if err != nil {
		return false, err
	}
	id := p.flags.id
	if len(p.EarlierIDs) > 0 && id == "" && !p.flags.newCluster {
		warn(c, "SSM had lost the cluster's ID, so this starts a new cluster; to restore an earlier one, pass --id with one of: "+strings.Join(p.EarlierIDs, ", "))
	}
	if id != "" && id != p.published.id {
		risks = append(risks, risksOfID(c.Context(), p.store, p.published.id, id)...)
	}
	for _, risk := range risks {
		warn(c, risk)
	}
	return len(risks) > 0, nil
}

// published is what SSM holds of a cluster.
type published struct {
	// spec is nil if it doesn't exist, or is broken and can only be replaced.
	spec         *spec.Cluster
	text         []byte
	facts        spec.Facts
	id           string
	exists, noID bool
	earlierIDs   []string
}

// readPublished fails for a damaged ID unless that is about to be replaced.
func readPublished(ctx context.Context, store *rendezvous.Store, replacesID bool) (published, error) {
	stored, err := store.ReadSpec(ctx, rendezvous.Spec{})
	p := published{text: stored.Text, facts: stored.Facts, id: stored.ID, exists: true, noID: errors.Is(err, rendezvous.ErrNoID)}
	switch {
	case stored.Text != nil:
		if p.spec, _, _ = spec.Open("the published spec", stored.Text); p.noID {
			p.earlierIDs, _ = store.FoundedIDs(ctx) // not everybody who may publish may list them
		}
	case errors.Is(err, rendezvous.ErrNoSpec):
		p.exists = false
	case fault.Failed(err) && (stored.ID != "" || replacesID), errors.Is(err, rendezvous.ErrPartial):
	default:
		return p, err
	}
	return p, nil
}

// risksOfID guards against a mistyped --id, which would start a new cluster.
func risksOfID(ctx context.Context, store *rendezvous.Store, present, id string) (risks []string) {
	if _, founded, _ := store.Records(present).Record(ctx); present != "" && founded {
		risks = append(risks, "--id strands every node of the cluster that has been founded under "+present)
	}
	if _, founded, err := store.Records(id).Record(ctx); err != nil {
		risks = append(risks, fmt.Sprintf("can't check that %s is this cluster's ID: %v", id, err))
	} else if !founded {
		risks = append(risks, "SSM has no record of a cluster with the ID "+id)
	}
	return risks
}
