// Package publish works out what publishing a spec would do to a cluster's instances.
package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Change is a spec that is about to replace another.
type Change struct {
	// Old is nil if no usable spec is published.
	Old, New *spec.Cluster
	Standing Standing
	// NewCluster says that a cluster ID which is in use will be replaced.
	NewCluster bool
	// NoID says that SSM has no cluster ID, and that one will be generated unasked.
	NoID bool
	// EarlierIDs are those under which a cluster of the old spec may have been founded, if NoID.
	EarlierIDs []string
	// Instances lists a cluster's instances. It is called only if the change could harm one, or is
	// a minor upgrade, so that other changes need no access to EC2.
	Instances func(ctx context.Context, cluster string) ([]ec2.Instance, error)
}

// Review returns an error if the change must not be published. Otherwise it returns the risks, if
// any, that a person should agree to first.
func (c Change) Review(ctx context.Context) (risks []string, err error) {
	if c.NoID {
		if err := c.refuseIfIDWasLost(ctx); err != nil {
			return nil, err
		}
	}
	if !c.NewCluster {
		if err := c.admit(ctx); err != nil {
			return nil, err
		}
		if inForce := c.Standing.InForce(); inForce != nil && (c.Old == nil || spec.Immutable(inForce, c.Old) != nil) {
			c.Old = inForce // no node has taken the published spec
		}
	}
	possible := c.possibleHarm()
	if len(possible) == 0 {
		return nil, nil
	}
	instances, err := c.Instances(ctx, cmp.Or(c.Old, c.New).Name)
	if err != nil {
		if ctx.Err() != nil {
			return nil, err
		}
		return append(possible, fmt.Sprintf("EC2 could not say which instances that affects: %v", err)), nil
	}
	instances = slices.DeleteFunc(instances, ending)
	switch {
	case len(instances) == 0:
		return nil, nil
	case c.NewCluster:
		return []string{strandsEveryNode + ": " + list(instances)}, nil
	}
	return c.harmTo(instances)
}

const strandsEveryNode = "--new-cluster strands every node of the present cluster, which stops following the spec and takes no new node"

// possibleHarm describes what the change could do, judging by the two specs alone.
func (c Change) possibleHarm() []string {
	switch {
	case c.NewCluster:
		return []string{strandsEveryNode}
	case c.Old == nil && !c.New.Adopt:
		return nil // there are no nodes yet, or nothing to compare with
	}
	old := cmp.Or(c.Old, &spec.Cluster{})
	var harm []string
	for _, name := range old.ProfileNames() {
		if _, kept := c.New.Profiles[name]; !kept {
			harm = append(harm, "the profile "+name+" is removed, and any node that has it stops following the spec")
		}
	}
	for _, name := range c.New.ProfileNames() {
		if c.Old != nil && !maps.Equal(old.Profiles[name].Match, c.New.Profiles[name].Match) {
			harm = append(harm, "the match of the profile "+name+" changes, which can leave a node with no profile, or with two")
		}
		if before, err := old.Profile(name); err == nil || c.Old == nil {
			after, _ := c.New.Profile(name) // it fails only for an unknown name
			for _, taint := range newEvictions(before, after) {
				harm = append(harm, evicts(taint)+" the nodes of the profile "+name)
			}
		}
	}
	return harm
}

func (c Change) harmTo(instances []ec2.Instance) (risks []string, err error) {
	stranded, evicted := map[string][]ec2.Instance{}, map[string][]ec2.Instance{}
	for _, instance := range instances {
		before, fallback, known := c.presentProfile(instance)
		after, err := c.New.Select(instance.Tags, fallback)
		switch {
		case !known && (err != nil || c.Old != nil): // it follows no spec today either
		case err != nil:
			reason := "would lose the profile " + before.Name
			if fault.Failed(err) {
				reason = "would have two profiles, " + before.Name + " and another"
			}
			stranded[reason] = append(stranded[reason], instance)
		case known && after.Role != before.Role:
			reason := fmt.Sprintf("would change from the %s profile %s to the %s profile %s", before.Role, before.Name, after.Role, after.Name)
			stranded[reason] = append(stranded[reason], instance)
		default:
			for _, taint := range newEvictions(before, after) {
				evicted[evicts(taint)] = append(evicted[evicts(taint)], instance)
			}
		}
	}
	if len(stranded) > 0 {
		return nil, fault.Fail("these nodes would stop following the spec:\n  %s", strings.Join(lines(stranded, "%[2]s %[1]s"), "\n  ")).
			Hint("publish a spec with both the old and the new profiles, retag (%s) or terminate those instances, and only then remove the old", spec.ProfileTag)
	}
	return lines(evicted, "%s %s"), nil
}

// presentProfile returns an instance's profile under the old spec. If its tags give none, it has
// the name from its own agent.yaml, which only its status tag shows; that is the fallback.
func (c Change) presentProfile(instance ec2.Instance) (p spec.Profile, fallback string, known bool) {
	if c.Old != nil {
		if p, err := c.Old.Select(instance.Tags, ""); err == nil {
			return p, "", true
		}
	}
	status, _ := ec2.ParseStatus(instance.Tags[ec2.StatusTag])
	if c.Old == nil {
		return spec.Profile{}, status.Profile, false
	}
	p, err := c.Old.Select(instance.Tags, status.Profile)
	return p, status.Profile, err == nil
}

// newEvictions returns the NoExecute taints that after has, and before doesn't.
func newEvictions(before, after spec.Profile) []spec.Taint {
	return slices.DeleteFunc(slices.Clone(after.Taints), func(t spec.Taint) bool {
		return t.Effect != "NoExecute" || slices.Contains(before.Taints, t)
	})
}

func evicts(t spec.Taint) string {
	return "the taint " + t.String() + " evicts every pod that doesn't tolerate it from"
}

// lines formats each group's key with its instances, in order.
func lines(groups map[string][]ec2.Instance, format string) []string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		all = append(all, fmt.Sprintf(format, key, list(groups[key])))
	}
	return all
}

func list(instances []ec2.Instance) string {
	const most = 10
	var names []string
	for _, instance := range instances[:min(len(instances), most)] {
		if name := instance.Tags["Name"]; name != "" {
			instance.ID += " (" + strconv.Quote(name) + ")"
		}
		names = append(names, instance.ID)
	}
	if more := len(instances) - most; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
