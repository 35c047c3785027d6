package ec2

import (
	"context"
	"maps"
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
)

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
	tags := map[string]string{}
	in := &sdk.DescribeTagsInput{Filters: []types.Filter{{Name: new("resource-id"), Values: []string{id}}}}
	for pages := sdk.NewDescribeTagsPaginator(c.ec2, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, aws.Explain(err, "ec2:DescribeTags", "*")
		}
		for _, tag := range page.Tags {
			tags[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
		}
	}
	if len(tags) == 0 {
		return nil, ErrUntagged
	}
	return tags, nil
}

// ErrUntagged is what Tags returns for an empty list.
var ErrUntagged = fault.Wait("EC2 lists no tags for this instance yet").
	Hint("tag it with %s and %s", ClusterTag, ProfileTag)

// ByID returns those of the instances that EC2 lists. It uses a filter, since asking by ID fails
// the whole call for one that is unknown.
func (c *Client) ByID(ctx context.Context, ids ...string) ([]Instance, error) {
	return c.Find(ctx, "instance-id", ids...)
}

// Cluster returns the instances, in any state, that are tagged as the cluster's, or whose status
// tag says so: an instance may have its cluster's name from agent.yaml alone. A node writes its
// own status tag, so check ClusterTag before granting anything to an instance in this list.
func (c *Client) Cluster(ctx context.Context, name string) ([]Instance, error) {
	return c.clusters(ctx, literal(name))
}

// AllClusters is Cluster for every cluster in the region.
func (c *Client) AllClusters(ctx context.Context) ([]Instance, error) { return c.clusters(ctx, "*") }

func (c *Client) clusters(ctx context.Context, pattern string) ([]Instance, error) {
	tagged, err := c.list(ctx, "tag:"+ClusterTag, []string{pattern})
	if err != nil {
		return nil, err
	}
	reporting, err := c.list(ctx, "tag:"+StatusTag, []string{statusFormat + " " + pattern + " *"})
	if err != nil {
		return nil, err
	}
	byID := map[string]Instance{}
	for _, instance := range slices.Concat(tagged, reporting) {
		byID[instance.ID] = instance
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b Instance) int { return strings.Compare(a.ID, b.ID) }), nil
}

// Find returns the instances, in any state, for which an EC2 filter such as private-dns-name or
// tag:Name has one of the values. Values are literal: they may come from a certificate request.
func (c *Client) Find(ctx context.Context, filter string, values ...string) ([]Instance, error) {
	const valuesPerCall = 200
	var found []Instance
	for chunk := range slices.Chunk(values, valuesPerCall) {
		patterns := make([]string, len(chunk))
		for i, value := range chunk {
			patterns[i] = literal(value)
		}
		some, err := c.list(ctx, filter, patterns)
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

func (c *Client) list(ctx context.Context, filter string, patterns []string) ([]Instance, error) {
	var found []Instance
	in := &sdk.DescribeInstancesInput{Filters: []types.Filter{{Name: &filter, Values: patterns}}, MaxResults: new(int32(1000))}
	// StopOnDuplicateToken stays off: an instance missing from a partial listing could count as terminated.
	for pages := sdk.NewDescribeInstancesPaginator(c.ec2, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, aws.Explain(err, "ec2:DescribeInstances", "*")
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
