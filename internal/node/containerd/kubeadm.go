package containerd

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// CoreImages are the images of kubeadm's own components, in one cluster.
type CoreImages struct {
	Pause string
	// Worker is what every node runs, and ControlPlane is all of them.
	Worker, ControlPlane []string
}

// For returns the images that a node must have before it joins.
func (c CoreImages) For(role spec.Role) []string {
	if role == spec.ControlPlane {
		return c.ControlPlane
	}
	return c.Worker
}

// ResolveImages applies a spec's repositories and tags to kubeadm's default list, by kubeadm's
// rules. That way the list can be kept in a machine image, whatever cluster it is to serve.
func ResolveImages(defaults []string, k spec.Kubernetes) (CoreImages, error) {
	const upstream = "registry.k8s.io"
	setting := func(keys ...string) string {
		text, _ := lookup(k.ClusterConfiguration, keys...).(string)
		return text
	}
	common := cmp.Or(setting("imageRepository"), k.ImageRepository, upstream)

	var images CoreImages
	for _, image := range defaults {
		name, tag, _ := strings.Cut(path.Base(image), ":")
		repository := common
		switch name {
		case "coredns":
			repository, tag = cmp.Or(setting("dns", "imageRepository"), common), cmp.Or(setting("dns", "imageTag"), tag)
			if repository == upstream {
				repository += "/coredns"
			}
		case "etcd":
			repository, tag = cmp.Or(setting("etcd", "local", "imageRepository"), common), cmp.Or(setting("etcd", "local", "imageTag"), tag)
		}
		if part, optional := map[string]string{"coredns": "dns", "kube-proxy": "proxy"}[name]; optional && lookup(k.ClusterConfiguration, part, "disabled") == true {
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

// KnownPause returns the pause image of a Kubernetes version, for rendering where there is no
// kubeadm to ask. A node always asks.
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
