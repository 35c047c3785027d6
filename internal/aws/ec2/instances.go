package ec2

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// The instance states that nodeboot tells apart.
const (
	Pending      = "pending"
	Running      = "running"
	ShuttingDown = "shutting-down"
	Terminated   = "terminated"
	// Undescribed is not one of EC2's states. EC2 won't describe the instance, so it may be in any state.
	Undescribed = "undescribed"
)

// valuesPerCall is the most values that EC2 takes in a call's filters.
const valuesPerCall = 200

// Instance is what EC2 says of one instance. A terminated one has no address or DNS name.
type Instance struct {
	ID         string
	State      string
	Zone       string
	Type       string
	PrivateDNS string
	PrivateIP  netip.Addr
	Addresses  []netip.Addr // every address of every interface, and the public one
	PublicDNS  string
	Tags       map[string]string
	Launched   time.Time
}

// ProviderID is the spec.providerID of the instance's Node.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// Describe returns an instance that has a private DNS name and address. Just after launch EC2 may
// omit the instance or leave those blank. That is an error, so that no caller stores an empty name.
func (c *Client) Describe(ctx context.Context, id string) (Instance, error) {
	found, err := c.ByID(ctx, id)
	switch {
	case err != nil:
		return Instance{}, err
	case len(found) == 0:
		return Instance{}, fault.Wait("EC2 does not list %s yet", id)
	case found[0].PrivateDNS == "" || !found[0].PrivateIP.IsValid():
		return Instance{}, fault.Wait("EC2 has not given %s a private DNS name and address yet", id).
			Hint("if this lasts, turn on DNS hostnames in the VPC, or set nodeName: instance-id")
	}
	return found[0], nil
}

// Tags returns an instance's tags by DescribeTags. Tags can arrive after launch, so having none is
// an error: ErrUntagged.
func (c *Client) Tags(ctx context.Context, id string) (map[string]string, error) {
	found, err := c.describeTags(ctx, filter("resource-id", id))
	if err == nil && len(found[id]) == 0 {
		err = ErrUntagged
	}
	return found[id], err
}

// describeTags returns the tags that pass the filters, by resource ID.
func (c *Client) describeTags(ctx context.Context, filters ...types.Filter) (map[string]map[string]string, error) {
	found := map[string]map[string]string{}
	for pages := sdk.NewDescribeTagsPaginator(c.ec2, &sdk.DescribeTagsInput{Filters: filters}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, aws.Explain(err, "ec2:DescribeTags", "*")
		}
		for _, tag := range page.Tags {
			id := awssdk.ToString(tag.ResourceId)
			if found[id] == nil {
				found[id] = map[string]string{}
			}
			found[id][awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
		}
	}
	return found, nil
}

// ErrUntagged is what Tags returns for an empty list.
var ErrUntagged = fault.Wait("EC2 lists no tags for this instance yet").
	Hint("tag it with %s and %s", ClusterTag, ProfileTag)

// ByID returns those of the instances that EC2 lists. If the error is ErrDisrupted, it returns them
// too, and those that EC2 won't describe have only an ID and the state Undescribed.
func (c *Client) ByID(ctx context.Context, ids ...string) ([]Instance, error) {
	if len(ids) != 1 {
		if found, err := c.Find(ctx, "instance-id", ids...); !errors.Is(err, ErrDisrupted) {
			return found, err
		}
	}
	search := c.searchByID()
	if err := search.add(ctx, ids); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(sortedByID(search.found), func(i Instance) bool { return i.State == Undescribed }); i >= 0 {
		return search.found, fmt.Errorf("EC2 won't describe %s: %w", search.found[i].ID, search.disruption)
	}
	return search.found, nil
}

// Cluster returns the instances, in any state, that are tagged as the cluster's, or whose status
// tag says so: an instance may have its cluster's name from agent.yaml alone. A node writes its
// own status tag, so check ClusterTag before granting anything to an instance in this list.
//
// While a zone is disrupted the list is still whole, but some instances have only an ID, tags and
// the state Undescribed. The error is ErrDisrupted only if DescribeTags fails too.
func (c *Client) Cluster(ctx context.Context, name string) ([]Instance, error) {
	return c.clusters(ctx, literal(name))
}

// AllClusters is Cluster for every cluster in the region.
func (c *Client) AllClusters(ctx context.Context) ([]Instance, error) { return c.clusters(ctx, "*") }

// FindCluster is Cluster for a caller that knows a cheaper way round a disrupted zone. Like Find, it
// then fails with ErrDisrupted.
func (c *Client) FindCluster(ctx context.Context, name string) ([]Instance, error) {
	return c.findClusters(ctx, literal(name))
}

func (c *Client) clusters(ctx context.Context, pattern string) ([]Instance, error) {
	found, disruption := c.findClusters(ctx, pattern)
	if !errors.Is(disruption, ErrDisrupted) {
		return found, disruption
	}
	found, err := c.clustersByTags(ctx, pattern)
	if err != nil {
		// Only the first error is wrapped, so that a denied DescribeTags doesn't pass for the cause.
		return nil, fmt.Errorf("%w; and the search by tags failed: %s", disruption, err.Error())
	}
	return found, nil
}

// clusterTags returns the tags of which any one makes an instance a cluster's, as filter patterns.
func clusterTags(pattern string) map[string]string {
	return map[string]string{ClusterTag: pattern, StatusTag: statusFormat + " " + pattern + " *"}
}

func (c *Client) findClusters(ctx context.Context, pattern string) ([]Instance, error) {
	var found []Instance
	for key, value := range clusterTags(pattern) {
		some, err := c.list(ctx, filter("tag:"+key, value))
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	return slices.CompactFunc(sortedByID(found), func(a, b Instance) bool { return a.ID == b.ID }), nil
}

// sortedByID sorts the instances in place, and returns them.
func sortedByID(instances []Instance) []Instance {
	slices.SortFunc(instances, func(a, b Instance) int { return strings.Compare(a.ID, b.ID) })
	return instances
}

// Find returns the instances, in any state, for which an EC2 filter such as private-dns-name or
// tag:Name has one of the values. Values are literal: they may come from a certificate request.
// While a zone is disrupted, it fails with ErrDisrupted.
func (c *Client) Find(ctx context.Context, name string, values ...string) ([]Instance, error) {
	var found []Instance
	for chunk := range slices.Chunk(values, valuesPerCall) {
		patterns := make([]string, len(chunk))
		for i, value := range chunk {
			patterns[i] = literal(value)
		}
		some, err := c.list(ctx, filter(name, patterns...))
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	return found, nil
}

// literal escapes the wildcards of an EC2 filter.
func literal(value string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`).Replace(value)
}

func filter(name string, patterns ...string) types.Filter {
	return types.Filter{Name: &name, Values: patterns}
}

func (c *Client) list(ctx context.Context, by types.Filter) ([]Instance, error) {
	if last := c.filterFailure.Load(); last != nil && time.Since(last.at) < filtersRest {
		return nil, last.err
	}
	// Each new worker asks for its own instance, and a crowd of them can use the quota up.
	var found []Instance
	err := aws.RetryThrottled(ctx, func() (err error) {
		found, err = c.describe(ctx, &sdk.DescribeInstancesInput{Filters: []types.Filter{by}, MaxResults: new(int32(1000))})
		return err
	})
	if errors.Is(err, ErrDisrupted) {
		c.filterFailure.Store(&failure{err, time.Now()})
	}
	return found, err
}

func (c *Client) describe(ctx context.Context, in *sdk.DescribeInstancesInput, options ...func(*sdk.Options)) ([]Instance, error) {
	var found []Instance
	// StopOnDuplicateToken stays off: an instance missing from a partial listing could count as terminated.
	for pages := sdk.NewDescribeInstancesPaginator(c.ec2, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx, options...)
		if err != nil {
			return nil, explainDescribe(ctx, err)
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				found = append(found, convert(instance))
			}
		}
	}
	return found, nil
}

func convert(from types.Instance) Instance {
	to := Instance{
		ID:         awssdk.ToString(from.InstanceId),
		Type:       string(from.InstanceType),
		PrivateDNS: awssdk.ToString(from.PrivateDnsName),
		PublicDNS:  awssdk.ToString(from.PublicDnsName),
		Launched:   awssdk.ToTime(from.LaunchTime),
		Tags:       map[string]string{},
	}
	if from.State != nil {
		to.State = string(from.State.Name)
	}
	if from.Placement != nil {
		to.Zone = awssdk.ToString(from.Placement.AvailabilityZone)
	}
	for _, tag := range from.Tags {
		to.Tags[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
	}
	to.PrivateIP, _ = netip.ParseAddr(awssdk.ToString(from.PrivateIpAddress)) // absent stays zero
	addresses := []*string{from.PrivateIpAddress, from.PublicIpAddress}
	for _, nic := range from.NetworkInterfaces {
		for _, a := range nic.PrivateIpAddresses {
			addresses = append(addresses, a.PrivateIpAddress)
		}
		for _, a := range nic.Ipv6Addresses {
			addresses = append(addresses, a.Ipv6Address)
		}
	}
	for _, text := range addresses {
		if a, err := netip.ParseAddr(awssdk.ToString(text)); err == nil && !slices.Contains(to.Addresses, a) {
			to.Addresses = append(to.Addresses, a)
		}
	}
	return to
}
