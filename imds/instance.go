// Package imds reads this instance's identity, tags and lifecycle notices from the EC2 instance
// metadata service. It speaks IMDSv2 only, and never goes through a proxy.
package imds

import (
	"context"
	"net/netip"
	"regexp"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// Instance is what the metadata service says of this machine.
type Instance struct {
	ID        string         `json:"id"`
	Account   string         `json:"account,omitempty"`
	Region    string         `json:"region"`
	Zone      string         `json:"zone"`
	Type      string         `json:"type"`
	ImageID   string         `json:"imageID,omitempty"`
	PrivateIP netip.Addr     `json:"privateIP"`
	MAC       string         `json:"mac"` // of the primary interface
	VPCCIDRs  []netip.Prefix `json:"vpcCIDRs"`
}

// ProviderID is the Node's spec.providerID, in the form that AWS controllers parse.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone + "/" + i.ID }

// word matches the identifiers that end up in paths, labels and kubelet flags.
var word = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.:-]*$`)

// Identity returns a complete Instance, or an error that names what IMDS does not serve yet.
func (c *Client) Identity(ctx context.Context) (Instance, error) {
	doc, err := c.sdk.GetInstanceIdentityDocument(ctx, nil)
	if err != nil {
		return Instance{}, explain("instance-identity/document", err)
	}
	mac, err := c.metadata(ctx, "mac")
	if err != nil {
		return Instance{}, err
	}
	self := Instance{
		ID: doc.InstanceID, Account: doc.AccountID, Region: doc.Region, Zone: doc.AvailabilityZone,
		Type: doc.InstanceType, ImageID: doc.ImageID, MAC: strings.TrimSpace(mac),
	}
	for _, field := range []struct{ name, value string }{
		{"instance ID", self.ID}, {"region", self.Region}, {"zone", self.Zone},
		{"instance type", self.Type}, {"MAC address", self.MAC},
	} {
		if !word.MatchString(field.value) {
			return Instance{}, fault.Wait("IMDS has not given the %s yet (it says %q)", field.name, field.value)
		}
	}
	if self.PrivateIP, err = netip.ParseAddr(doc.PrivateIP); err != nil || !self.PrivateIP.Is4() {
		return Instance{}, fault.Wait("IMDS has not given a private IPv4 address yet").
			Hint("IPv6-only subnets are not supported")
	}
	if self.VPCCIDRs, err = c.vpcRanges(ctx, self.MAC); err != nil {
		return Instance{}, err
	}
	return self, nil
}

func (c *Client) vpcRanges(ctx context.Context, mac string) ([]netip.Prefix, error) {
	text, err := c.metadata(ctx, "network/interfaces/macs/"+mac+"/vpc-ipv4-cidr-blocks")
	if err != nil {
		return nil, err
	}
	var ranges []netip.Prefix
	for field := range strings.FieldsSeq(text) {
		prefix, err := netip.ParsePrefix(field)
		if err != nil {
			return nil, fault.Wait("IMDS gave an unreadable VPC range: %w", err)
		}
		ranges = append(ranges, prefix)
	}
	if len(ranges) == 0 {
		return nil, fault.Wait("IMDS has not given the VPC's ranges yet")
	}
	return ranges, nil
}
