package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// A rule of a pull-through cache serves one registry, under a prefix and with that registry's own paths.
func TestEachRegistryGetsItsOwnPrefix(t *testing.T) {
	c, err := Parse("test.yaml", []byte(`name: a
kubernetes:
  imageRepository: all.example.com
  imagePrefixes: {registry.k8s.io: ecr.example.com/k8s/, quay.io: ecr.example.com/quay, docker.io: ecr.example.com/hub}`))
	if err != nil {
		t.Fatal(err)
	}

	for image, want := range map[string]string{
		"quay.io/calico/node:v3": "ecr.example.com/quay/calico/node:v3",
		"redis:7":                "ecr.example.com/hub/library/redis:7",
		"docker.io/redis:7":      "ecr.example.com/hub/library/redis:7",
		"calico/cni":             "ecr.example.com/hub/calico/cni",
		"ghcr.io/dexidp/dex:v2":  "all.example.com/dexidp/dex:v2",
	} {
		if got := c.Kubernetes.Relocate(image); got != want {
			t.Errorf("%s becomes %s, want %s", image, got, want)
		}
	}

	images, err := kubeadm.ResolveImages([]string{"registry.k8s.io/pause:3", "registry.k8s.io/coredns/coredns:v1"}, c.Kubeadm())
	if want := []string{"ecr.example.com/k8s/pause:3", "ecr.example.com/k8s/coredns/coredns:v1"}; err != nil || !slices.Equal(images.ControlPlane, want) {
		t.Errorf("kubeadm's images are %q, %v", images.ControlPlane, err)
	}
}

func TestPrefixThatNoPullWouldUseIsRefused(t *testing.T) {
	for section, want := range map[string]string{
		"imagePrefixes: {https://quay.io: a.example/b}":                                                     "a registry's host as the key",
		"imagePrefixes: {registry-1.docker.io: a.example/b}":                                                "as docker.io",
		"imagePrefixes: {quay.io: https://a.example/b}":                                                     "with no scheme",
		"imagePrefixes: {quay.io: quay}":                                                                    "a registry and path",
		"imagePrefixes: {quay.io: }":                                                                        "quay.io",
		"imagePrefixes: {registry.k8s.io: a.example/b}, clusterConfiguration: {imageRepository: c.example}": "would overrule",
	} {
		if _, err := Parse("test.yaml", []byte("name: a\nkubernetes: {"+section+"}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
