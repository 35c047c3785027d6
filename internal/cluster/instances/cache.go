// Package instances matches Node names to the cluster's instances. It derives each name from what EC2
// says of the instance, never from what a node says of itself. It caches answers, so that EC2 is asked
// sparingly.
package instances

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// forgetAfter is when a cached answer is dropped. No caller accepts one that old.
const forgetAfter = 15 * time.Minute

// Entry is an instance of the cluster that has not been terminated.
type Entry struct {
	ec2.Instance
	// Profile is nil unless the instance's tags give one.
	Profile *spec.Profile
	// Role is that of Profile, or else of the profile that the instance reports. It may be empty.
	Role spec.Role
}

// EC2 is the part of an EC2 client that a Cache uses.
type EC2 interface {
	Find(ctx context.Context, filter string, values ...string) ([]ec2.Instance, error)
	FindCluster(ctx context.Context, name string) ([]ec2.Instance, error)
	ByID(ctx context.Context, ids ...string) ([]ec2.Instance, error)
}

// Answer is what EC2 says of a Node name.
type Answer struct {
	// Entries are the instances that would get the name.
	Entries []Entry
	// Disruption, if not nil, says why EC2 could be asked only about the name's candidates.
	Disruption error
	// Asked is when EC2 was asked.
	Asked time.Time
}

// Candidate is an instance that may have a Node name. It only tells the cache what to ask EC2 about
// while a zone is disrupted, so it need not be trusted. Its zone may be unknown.
type Candidate struct{ Zone, ID string }

var providerID = regexp.MustCompile(`^aws:///([^/]*)/(i-[\w-]{1,32})$`)

// CandidateOf returns the instance that a Node's provider ID names, if it names one.
func CandidateOf(node *corev1.Node) (Candidate, bool) {
	m := providerID.FindStringSubmatch(node.Spec.ProviderID)
	if m == nil {
		return Candidate{}, false
	}
	return Candidate{Zone: m[1], ID: m[2]}, true
}

// Cache holds EC2's answers about which instances have which Node name. It is safe for concurrent use.
type Cache struct {
	ec2  EC2
	spec *spec.Cluster
	// pace keeps a flood of certificate requests from using up the account's EC2 quota.
	pace flowcontrol.RateLimiter

	mu      sync.Mutex
	answers map[string]Answer
}

// New returns the instance cache of the cluster that the spec describes.
func New(client EC2, cluster *spec.Cluster) *Cache {
	return &Cache{ec2: client, spec: cluster, pace: flowcontrol.NewTokenBucketRateLimiter(1, 10), answers: map[string]Answer{}}
}

// Lookup returns, for each Node name in tolerated, the instances that would get that name. tolerated
// gives the greatest age of a cached answer that the caller accepts. An empty answer lasts half as
// long, since EC2 is slow to list new instances.
//
// While a zone is disrupted, EC2 can't be asked by name. Only then is candidates called, for each name.
func (c *Cache) Lookup(ctx context.Context, tolerated map[string]time.Duration, candidates func(name string) []Candidate) (map[string]Answer, error) {
	found, ask := c.recall(tolerated)
	if len(ask) == 0 {
		return found, nil
	}
	if err := c.pace.Wait(ctx); err != nil {
		return nil, err
	}
	asked := time.Now()
	var disruption error
	instances, err := c.list(ctx, ask)
	if errors.Is(err, ec2.ErrDisrupted) {
		disruption = err
		instances, err = c.listCandidates(ctx, ask, candidates)
	}
	if err != nil {
		return nil, err
	}
	named := map[string][]Entry{}
	for _, instance := range instances {
		if name, entry, ok := c.place(instance); ok {
			named[name] = append(named[name], entry)
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.answers, func(_ string, a Answer) bool { return time.Since(a.Asked) > forgetAfter })
	for _, name := range ask {
		found[name] = Answer{named[name], disruption, asked}
		c.answers[name] = found[name]
	}
	return found, nil
}

// recall returns the cached answers, and the names to ask EC2 about.
func (c *Cache) recall(tolerated map[string]time.Duration) (found map[string]Answer, ask []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, stale := make(map[string]Answer, len(tolerated)), false
	for name, limit := range tolerated {
		a := c.answers[name]
		if found[name] = a; len(a.Entries) == 0 {
			limit /= 2
		}
		age := time.Since(a.Asked)
		stale = stale || age >= limit
		// Names that will soon be due go in the same call, so that they expire together and share later
		// calls too.
		if age >= limit/2 {
			ask = append(ask, name)
		}
	}
	if !stale {
		return found, nil
	}
	slices.Sort(ask)
	return found, ask
}

// list returns at least the instances that would get the names, each once.
func (c *Cache) list(ctx context.Context, names []string) ([]ec2.Instance, error) {
	// A name from a tag has been lower-cased, and EC2's filters are case-sensitive. So the whole cluster
	// is listed.
	fromTag := strings.HasPrefix(c.spec.Defaults.NodeName, spec.NameFromTag)
	for _, p := range c.spec.Profiles {
		fromTag = fromTag || strings.HasPrefix(p.NodeName, spec.NameFromTag)
	}
	if fromTag {
		return c.ec2.FindCluster(ctx, c.spec.Name)
	}
	filters := map[string][]string{}
	for _, name := range names {
		filter := "private-dns-name"
		if strings.HasPrefix(name, "i-") && !strings.Contains(name, ".") {
			filter = "instance-id"
		}
		filters[filter] = append(filters[filter], name)
	}
	byID := map[string]ec2.Instance{}
	for filter, values := range filters {
		found, err := c.ec2.Find(ctx, filter, values...)
		if err != nil {
			return nil, err
		}
		for _, instance := range found {
			byID[instance.ID] = instance
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b ec2.Instance) int { return strings.Compare(a.ID, b.ID) }), nil
}

// listCandidates returns those of the names' candidates that EC2 describes, each once. It asks zone by
// zone, since one instance in the disrupted zone fails a whole call.
func (c *Cache) listCandidates(ctx context.Context, names []string, candidates func(string) []Candidate) ([]ec2.Instance, error) {
	byZone, seen := map[string][]string{}, map[string]bool{}
	for _, name := range names {
		for _, candidate := range candidates(name) {
			if !seen[candidate.ID] {
				byZone[candidate.Zone], seen[candidate.ID] = append(byZone[candidate.Zone], candidate.ID), true
			}
		}
	}
	var found []ec2.Instance
	for _, ids := range byZone {
		some, err := c.ec2.ByID(ctx, ids...)
		if err != nil && !errors.Is(err, ec2.ErrDisrupted) {
			return nil, err
		}
		found = append(found, some...)
	}
	return slices.DeleteFunc(found, func(i ec2.Instance) bool { return i.State == ec2.Undescribed }), nil
}

// place returns an instance's name and entry, if it is one of the cluster's.
//
// An instance may get its cluster and profile from agent.yaml, and then only its status tag shows
// them. The instance writes that tag itself, so it counts only where the other tags say nothing. Even
// a false status tag can't get an instance another instance's name.
func (c *Cache) place(instance ec2.Instance) (string, Entry, bool) {
	reported, _ := ec2.ParseStatus(instance.Tags[ec2.StatusTag])
	cluster := reported.Cluster
	for key, value := range instance.Tags {
		if strings.EqualFold(strings.TrimSpace(key), ec2.ClusterTag) {
			cluster = strings.TrimSpace(value)
		}
	}
	if instance.State == ec2.Terminated || !strings.EqualFold(cluster, c.spec.Name) {
		return "", Entry{}, false
	}

	entry := Entry{Instance: instance}
	profile, err := c.spec.Select(instance.Tags, "")
	if err == nil {
		entry.Profile = &profile
	} else if profile, err = c.spec.Select(instance.Tags, reported.Profile); err != nil {
		profile = spec.Profile{NodeSettings: c.spec.Defaults}
	}
	entry.Role = profile.Role
	name, err := instance.NodeName(profile.NodeName)
	return name, entry, err == nil
}

// Owner returns the one instance that a name belongs to, among those that would get it. The Node of
// that name, if there is one, can narrow the choice by its provider ID, but never widen it.
func Owner(name string, answer Answer, node *corev1.Node) (Entry, error) {
	entries := answer.Entries
	if len(entries) == 0 && answer.Disruption != nil {
		return Entry{}, fmt.Errorf("EC2 can't say which instance would be named %s: %w", name, answer.Disruption)
	} else if len(entries) == 0 {
		return Entry{}, fmt.Errorf("EC2 lists no instance of this cluster that would be named %s", name)
	}
	if node != nil && node.Spec.ProviderID != "" {
		i := slices.IndexFunc(entries, func(e Entry) bool { return strings.HasSuffix(node.Spec.ProviderID, "/"+e.ID) })
		if i < 0 {
			return Entry{}, fmt.Errorf("%s would be named %s, but that Node belongs to %q", entries[0].ID, name, node.Spec.ProviderID)
		}
		return entries[i], nil
	}
	running := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.State != ec2.Running })
	switch len(running) {
	case 0:
		return entries[0], nil
	case 1:
		return running[0], nil
	}
	return Entry{}, fmt.Errorf("both %s and %s would be named %s", running[0].ID, running[1].ID, name)
}
