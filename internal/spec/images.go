package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// kubernetesRegistry has kubeadm's images.
const kubernetesRegistry = "registry.k8s.io"

// Relocate returns the name under which nodes pull an add-on's image. Its path within its registry stays.
func (k Kubernetes) Relocate(image string) string {
	registry, path, ok := strings.Cut(image, "/")
	if !ok || !strings.ContainsAny(registry, ".:") {
		registry, path = "docker.io", image
	}
	if registry == "docker.io" && !strings.Contains(path, "/") {
		path = "library/" + path
	}

	// As imageRepository, registry.k8s.io is only kubeadm's default written out, and it holds no add-on.
	if prefix := cmp.Or(k.ImagePrefixes[registry], k.ImageRepository); prefix != "" && prefix != kubernetesRegistry {
		return prefix + "/" + path
	}
	return image
}

// ImageSources is a text that changes whenever the results of Relocate may.
func (k Kubernetes) ImageSources() string {
	if len(k.ImagePrefixes) == 0 {
		return k.ImageRepository
	}
	return fmt.Sprint(k.ImageRepository, k.ImagePrefixes)
}

// kubeadmRepositories returns where kubeadm is to find its images, and CoreDNS's. Left to itself, it looks
// for coredns/coredns only in its default registry.
func (k Kubernetes) kubeadmRepositories() (all, dns string) {
	if prefix := k.ImagePrefixes[kubernetesRegistry]; prefix != "" {
		return prefix, prefix + "/coredns"
	}
	return k.ImageRepository, ""
}

var (
	upstreamRegistry = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?$`)
	imagePrefix      = regexp.MustCompile(`^[a-z0-9-]+((\.[a-z0-9-]+)+(:\d+)?|:\d+)(/[a-z0-9][a-z0-9_.-]*)*/?$`)
)

func (r *reader) checkImages(v *yamldoc.Value, k *Kubernetes) {
	k.ImageRepository = strings.TrimSuffix(k.ImageRepository, "/")
	if k.ImageRepository != "" && !registryPath.MatchString(k.ImageRepository) {
		r.Report(v.Get("imageRepository"), "want a registry and path with no scheme, such as registry.example.com/k8s")
	}

	for _, entry := range v.Get("imagePrefixes").Children {
		switch {
		case !upstreamRegistry.MatchString(entry.Key):
			r.Report(entry, "want a registry's host as the key, such as quay.io")
		case strings.HasSuffix(entry.Key, ".docker.io"):
			r.Report(entry, "images name Docker Hub as docker.io; use that as the key")
		case !imagePrefix.MatchString(entry.Text()):
			r.Report(entry, "want a registry and path in lower case, with no scheme, such as registry.example.com/quay")
		case entry.Key == kubernetesRegistry && !v.Get("clusterConfiguration", "imageRepository").Empty():
			r.Report(entry, "clusterConfiguration.imageRepository would overrule this; keep one of the two")
		}
	}
	for registry, prefix := range k.ImagePrefixes {
		k.ImagePrefixes[registry] = strings.TrimSuffix(prefix, "/")
	}
}
