package rendezvous

import (
	"regexp"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Infrastructure is what the Terraform module made for the cluster. These values exist only after
// `terraform apply`, so they can't be in the spec, which must be known at plan time. They are
// defaults under the spec. A cluster without the module has the zero value.
type Infrastructure struct {
	// KMSKey is the ARN of the cluster's key, for the join secrets and the backups.
	KMSKey string `json:"kmsKey,omitempty"`
	// BackupBucket is in the cluster's own account and region.
	BackupBucket string `json:"backupBucket,omitempty"`
	// PodIMDSProfiles names the profiles that have a pool whose hop limit lets pods reach IMDS.
	PodIMDSProfiles []string `json:"podIMDSProfiles,omitempty"`
	// Nodes act on the fields above at once. Facts reach them only through a rollout, as a part of a revision.
	spec.Facts
}

var (
	keyARNPattern = regexp.MustCompile(`^(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\w-]+)?$`)
	bucketPattern = regexp.MustCompile(`^[a-z0-9.-]*$`)
)

func (i Infrastructure) valid() bool {
	return keyARNPattern.MatchString(i.KMSKey) && bucketPattern.MatchString(i.BackupBucket) && i.Valid()
}

// ParseInfrastructure reads the value that [Store.ReadSpec] found under a prefix, which may be empty.
func ParseInfrastructure(prefix, value string) (Infrastructure, error) {
	if value == "" {
		return Infrastructure{}, nil
	}
	return decode[Infrastructure](prefix+"/infrastructure", ssm.Parameter{Value: value})
}
