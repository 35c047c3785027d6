// Package ecr lets a node pull from Amazon ECR with its instance's role, through the kubelet's
// image credential provider.
package ecr

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

const (
	configFile = "/etc/nodeboot/credential-providers.yaml"
	program    = "ecr-credential-provider"
	apiVersion = "credentialprovider.kubelet.k8s.io/v1"
)

// registries are ECR's host names. As in the kubelet, a * matches within one label.
func registries() []string {
	return []string{
		"*.dkr.ecr.*.amazonaws.com",
		"*.dkr.ecr.*.amazonaws.com.cn",
		"*.dkr.ecr-fips.*.amazonaws.com",
		"*.dkr-ecr.*.on.aws",
		"*.dkr-ecr-fips.*.on.aws",
	}
}

// KubeletArgs returns the flags, by name, that make the kubelet use the provider.
func KubeletArgs() map[string]string {
	return map[string]string{
		"image-credential-provider-config":  configFile,
		"image-credential-provider-bin-dir": artifact.CredentialProviderDir,
	}
}

// Config returns the kubelet's CredentialProviderConfig.
func Config() host.File {
	text := fmt.Appendf(nil, `# Written by nodeboot.
apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
  - name: %s
    apiVersion: %s
    defaultCacheDuration: 6h
    matchImages:
`, program, apiVersion)
	for _, registry := range registries() {
		text = fmt.Appendf(text, "      - %q\n", registry)
	}
	return host.File{Path: configFile, Data: text}
}

// Provider runs the credential provider for the pulls that come before there is a kubelet. The
// pause image always needs this: containerd pulls that itself, with no credentials.
type Provider struct {
	Machine *host.Machine
	// Env is added to the provider's environment.
	Env []string
}

// Login returns the credentials for an image in ECR, and two empty strings for any other.
func (p Provider) Login(ctx context.Context, image string) (username, password string, err error) {
	registry, _, _ := strings.Cut(image, "/")
	if !slices.ContainsFunc(registries(), func(pattern string) bool { return matches(pattern, registry) }) {
		return "", "", nil
	}
	request, err := json.Marshal(map[string]string{"apiVersion": apiVersion, "kind": "CredentialProviderRequest", "image": image})
	if err != nil {
		return "", "", err
	}
	output, err := p.Machine.RunCommand(ctx, host.Command{Name: path.Join(artifact.CredentialProviderDir, program), Env: p.Env, Stdin: request})
	if err != nil {
		return "", "", fault.Wait("log in to ECR: %w", err).Hint("allow ecr:GetAuthorizationToken for this instance's role")
	}
	var response struct {
		Auth map[string]struct{ Username, Password string }
	}
	// The output holds a password, so the error must not quote it.
	if json.Unmarshal(output, &response) != nil || response.Auth[registry].Username == "" {
		return "", "", fmt.Errorf("%s gave no credentials for %s", program, registry)
	}
	return response.Auth[registry].Username, response.Auth[registry].Password, nil
}

func matches(pattern, registry string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(registry, ".", "/"))
	return ok
}
