package identity

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// longestName is that of a label's value: the kubelet puts the name in kubernetes.io/hostname.
const longestName = validation.LabelValueMaxLength

// NodeName returns the name that EC2's facts imply for an instance, by a profile's nodeName.
func NodeName(source string, instance ec2.Instance) (string, error) {
	name := instance.PrivateDNS
	if key, ok := strings.CutPrefix(source, spec.NameFromTag); ok {
		var err error
		if name, err = tag(instance.Tags, key); err != nil {
			return "", fault.Wait("nodeName is %s, and %w", source, err)
		}
	} else if source == spec.NameFromInstanceID {
		name = instance.ID
	}
	if name == "" {
		return "", fault.Wait("EC2 gives no private DNS name for %s yet", instance.ID).
			Hint("if this lasts, turn on DNS hostnames in the VPC, or set nodeName: instance-id")
	}
	name = strings.ToLower(name)
	if len(name) > longestName || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fault.Fail("%q can't name a node", name).
			Hint("use at most %d letters, digits, dashes and dots, or choose another nodeName in the spec", longestName)
	}
	return name, nil
}
