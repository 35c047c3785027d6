// Package policy holds the IAM policies that the Terraform module renders, so
// that the lab can hold its nodes to them without running Terraform.
//
// The JSON files are the module's output for a cluster with golden names.
// test/shipping writes them, and fails if they and the module drift apart.
package policy

import (
	"cmp"
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed *.json
var golden embed.FS

const parameterARN = "arn:aws:ssm:eu-west-1:123456789012:parameter/"

type reference struct{ SSM string }

// spec is what the module reads from a spec to render its policies.
type spec struct {
	Name    string
	Backup  struct{ Bucket, Prefix string }
	Secrets []struct{ Data map[string]reference }
	ArgoCD  struct {
		Repositories []struct {
			Password      reference
			SSHPrivateKey reference `yaml:"sshPrivateKey"`
			GitHubApp     struct {
				PrivateKey reference `yaml:"privateKey"`
			} `yaml:"githubApp"`
		}
	}
}

// For returns the policy that the module gives a role, control-plane or worker,
// in the cluster that the text describes.
func For(role string, text []byte) ([]byte, error) {
	policy, err := golden.ReadFile(role + ".json")
	if err != nil {
		return nil, fmt.Errorf("no policy for the role %q", role)
	}
	var s spec
	if err := yaml.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("read the spec for its policies: %w", err)
	}
	// A golden name that stays matches nothing that a node asks for.
	names := strings.NewReplacer(
		"golden-cluster", s.Name,
		"golden-bucket", cmp.Or(s.Backup.Bucket, "golden-bucket"),
		"golden-prefix/golden-cluster", path.Join(strings.Trim(s.Backup.Prefix, "/"), s.Name),
		parameterARN+"golden-secret", cmp.Or(strings.Join(s.secretARNs(), `", "`), parameterARN+"golden-secret"),
	)
	return []byte(names.Replace(string(policy))), nil
}

func (s spec) secretARNs() []string {
	var references []reference
	for _, secret := range s.Secrets {
		for _, value := range secret.Data {
			references = append(references, value)
		}
	}
	for _, repository := range s.ArgoCD.Repositories {
		references = append(references, repository.Password, repository.SSHPrivateKey, repository.GitHubApp.PrivateKey)
	}
	var arns []string
	for _, r := range references {
		if name, _, _ := strings.Cut(strings.TrimPrefix(r.SSM, parameterARN), ":"); name != "" {
			arns = append(arns, parameterARN+strings.TrimPrefix(name, "/"))
		}
	}
	slices.Sort(arns)
	return arns
}
