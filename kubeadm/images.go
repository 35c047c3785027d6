package kubeadm

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

// Images holds the references of kubeadm's images by name: pause, etcd, coredns, kube-proxy,
// kube-apiserver, kube-controller-manager and kube-scheduler.
type Images map[string]string

// Pause returns the sandbox image that the runtime must be given.
func (images Images) Pause() string { return images["pause"] }

// ListImages asks kubeadm which images the cluster uses. It needs no cluster and no network.
func ListImages(ctx context.Context, run Runner, c Cluster) (Images, error) {
	config, err := c.typed()
	if err != nil {
		return nil, err
	}
	args := []string{"config", "images", "list", "--kubernetes-version", config.KubernetesVersion}
	if config.ImageRepository != "" {
		args = append(args, "--image-repository", config.ImageRepository)
	}
	out, err := run(ctx, "kubeadm", args...)
	if err != nil {
		return nil, err
	}
	images := Images{}
	for _, ref := range strings.Fields(string(out)) {
		name, _, _ := strings.Cut(path.Base(ref), ":")
		images[name] = ref
	}
	if images.Pause() == "" {
		return nil, fmt.Errorf("kubeadm config images list names no pause image: %q", out)
	}
	// These have no flags, and a configuration file would have to be written first.
	images.override("coredns", config.DNS.ImageMeta)
	if config.Etcd.Local != nil {
		images.override("etcd", config.Etcd.Local.ImageMeta)
	}
	return images, nil
}

func (images Images) override(name string, with v1beta4.ImageMeta) {
	if ref, ok := images[name]; ok {
		_, tag, _ := strings.Cut(path.Base(ref), ":")
		images[name] = cmp.Or(with.ImageRepository, path.Dir(ref)) + "/" + name + ":" + cmp.Or(with.ImageTag, tag)
	}
}
