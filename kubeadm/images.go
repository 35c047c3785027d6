package kubeadm

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Images are the images of kubeadm's own components, in one cluster.
type Images struct {
	Pause string
	// Worker is what every node runs, and ControlPlane is all of them.
	Worker, ControlPlane []string
}

// ResolveImages applies a cluster's repositories and tags to kubeadm's default list, by kubeadm's
// rules. That way the list can be kept in a machine image, whatever cluster it is to serve.
func ResolveImages(defaults []string, s Settings) (Images, error) {
	const upstream = "registry.k8s.io"
	setting := func(keys ...string) string {
		text, _, _ := unstructured.NestedString(s.Extra, keys...)
		return text
	}
	common := cmp.Or(setting("imageRepository"), s.ImageRepository, upstream)

	var images Images
	for _, image := range defaults {
		name, tag, _ := strings.Cut(path.Base(image), ":")
		repository := common
		switch name {
		case "coredns":
			repository, tag = cmp.Or(setting("dns", "imageRepository"), s.DNSRepository, common), cmp.Or(setting("dns", "imageTag"), tag)
			if repository == upstream {
				repository += "/coredns"
			}
		case "etcd":
			repository, tag = cmp.Or(setting("etcd", "local", "imageRepository"), common), cmp.Or(setting("etcd", "local", "imageTag"), tag)
		}
		if name == "coredns" && !s.HasCoreDNS() || name == "kube-proxy" && !s.HasKubeProxy() {
			continue
		}
		image = repository + "/" + name + ":" + tag
		images.ControlPlane = append(images.ControlPlane, image)
		if name == "pause" || name == "kube-proxy" {
			images.Worker = append(images.Worker, image)
		}
		if name == "pause" {
			images.Pause = image
		}
	}
	if images.Pause == "" {
		return images, fmt.Errorf("kubeadm names no pause image among %q", defaults)
	}
	return images, nil
}

// ImageTag returns an image's tag, or "" if it has none.
func ImageTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return tag
}

// HasCoreDNS reports whether kubeadm installs CoreDNS.
func (s Settings) HasCoreDNS() bool { return !s.disables("dns") }

// HasKubeProxy reports whether kubeadm installs kube-proxy.
func (s Settings) HasKubeProxy() bool { return !s.disables("proxy") }

func (s Settings) disables(addon string) bool {
	disabled, _, _ := unstructured.NestedBool(s.Extra, addon, "disabled")
	return disabled
}

// KnownPause returns the pause image of a Kubernetes version, for rendering where there is no kubeadm
// to ask. A node always asks its kubeadm.
func KnownPause(kubernetesVersion string) string {
	switch minor := strings.TrimPrefix(kubernetesVersion, "v"); {
	case minor < "1.34":
		return "registry.k8s.io/pause:3.10"
	case minor < "1.36":
		return "registry.k8s.io/pause:3.10.1"
	default:
		return "registry.k8s.io/pause:3.10.2"
	}
}
