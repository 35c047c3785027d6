package ec2

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// longestName is that of a label's value: the kubelet puts the name in kubernetes.io/hostname.
const longestName = validation.LabelValueMaxLength

// NodeName returns the name that EC2's facts imply for an instance, by a profile's nodeName.
func (i Instance) NodeName(source string) (string, error) {
	name := i.PrivateDNS
	if key, ok := strings.CutPrefix(source, spec.NameFromTag); ok {
		var err error
		if name, err = Tag(i.Tags, key); err != nil {
			return "", fault.Wait("nodeName is %s, and %w", source, err)
		}
	} else if source == spec.NameFromInstanceID {
		name = i.ID
	}
	if name == "" {
		return "", fault.Wait("EC2 gives no private DNS name for %s yet", i.ID).
			Hint("if this lasts, turn on DNS hostnames in the VPC, or set nodeName: instance-id")
	}
	name = strings.ToLower(name)
	if len(name) > longestName || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fault.Fail("%q can't name a node", name).
			Hint("use at most %d letters, digits, dashes and dots, or choose another nodeName in the spec", longestName)
	}
	return name, nil
}

// Tag returns a tag's value without stray spaces. IAM and EC2's filters match keys exactly, so a
// key that is nearly right is reported, not used.
func Tag(tags map[string]string, key string) (string, error) {
	if value := strings.TrimSpace(tags[key]); value != "" {
		return value, nil
	}
	for _, near := range slices.Sorted(maps.Keys(tags)) {
		if near != key && strings.EqualFold(strings.TrimSpace(near), key) {
			return "", fault.Wait("the instance has no tag %q, but has %q", key, near).Hint("rename that tag to %s", key)
		}
	}
	return "", fault.Wait("the instance has no tag %q", key).Hint("add the tag")
}
