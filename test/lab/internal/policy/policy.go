// Package policy holds the IAM and key policies that the Terraform module renders,
// so that the lab can hold its nodes to them without running Terraform.
//
// The JSON files are the module's output for a cluster with golden names.
// test/shipping writes them, and fails if they and the module drift apart.
package policy

import (
	"cmp"
	"embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

//go:embed *.json
var golden embed.FS

// Bucket stands for the bucket that the module makes when the spec names none.
const Bucket = "lab-backups"

// Key is the name, for For, of the KMS key's policy. The role administrator is in key_administrators.
const Key = "key"

const parameterARN = "arn:aws:ssm:eu-west-1:123456789012:parameter/"

// spec is what the module reads from a spec to render its policies.
type spec struct {
	Name   string
	Backup struct{ Bucket, Prefix string }
	IRSA   struct{ Bucket string }
	// The rest is free-form here, and is only searched for {ssm: NAME}.
	Secrets, ArgoCD, Defaults any
	Profiles                  map[string]map[string]any
}

// For returns the policy that the module gives a role, control-plane or worker,
// or an operator, or the Key, in the cluster that the text describes.
func For(role string, text []byte) ([]byte, error) {
	policy, err := golden.ReadFile(role + ".json")
	if err != nil {
		return nil, fmt.Errorf("no policy for the role %q", role)
	}
	var s spec
	if err := yaml.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("read the spec for its policies: %w", err)
	}
	controlPlane, worker := s.secretARNs("control-plane"), s.secretARNs("worker")
	if role == "worker" { // its policy denies the rest of the control planes' secrets
		controlPlane = slices.DeleteFunc(controlPlane, func(arn string) bool { return slices.Contains(worker, arn) })
	}
	// A golden name that stays matches nothing that a node asks for.
	names := strings.NewReplacer(
		"golden-cluster-control-plane-0", "control-plane",
		"golden-cluster-worker-0", "worker",
		"golden-cluster", s.Name,
		"golden-bucket", cmp.Or(s.Backup.Bucket, Bucket),
		"golden-issuer", cmp.Or(s.IRSA.Bucket, vpc.IssuerBucket),
		"golden-prefix/golden-cluster", path.Join(strings.Trim(s.Backup.Prefix, "/"), s.Name),
		parameterARN+"golden-secret", cmp.Or(strings.Join(controlPlane, `", "`), parameterARN+"golden-secret"),
		parameterARN+"golden-worker-secret", cmp.Or(strings.Join(worker, `", "`), parameterARN+"golden-worker-secret"),
	)
	return []byte(names.Replace(string(policy))), nil
}

// secretARNs lists the parameters that a role needs. Unlike the module, it also
// counts a default file or mirror that every profile of the role replaces.
func (s spec) secretARNs(role string) []string {
	sections := []any{s.Defaults}
	if role == "control-plane" {
		sections = append(sections, s.Secrets, s.ArgoCD)
	}
	for name, profile := range s.Profiles {
		if cmp.Or(profile["role"], any(name)) == role {
			sections = append(sections, profile)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(references(sections))))
}

// references returns the ARN of each {ssm: NAME} within a value.
func references(value any) (arns []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			arns = append(arns, references(item)...)
		}
	case map[string]any:
		if name, ok := value["ssm"].(string); ok {
			name, _, _ = strings.Cut(strings.TrimPrefix(name, parameterARN), ":")
			return []string{parameterARN + strings.TrimPrefix(name, "/")}
		}
		return references(slices.Collect(maps.Values(value)))
	}
	return arns
}
