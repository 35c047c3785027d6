package node

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Images returns the images of kubeadm's own components, as the installed kubeadm names them.
func (c Config) Images(ctx context.Context, v host.View) (kubeadm.Images, error) {
	return c.ImagesAt(ctx, v, artifact.Kubeadm("").Find(v))
}

// ImagesAt is [Config.Images] for the kubeadm at a path.
func (c Config) ImagesAt(ctx context.Context, v host.View, program string) (kubeadm.Images, error) {
	defaults, err := artifact.KubeadmImagesAt(ctx, v, program)
	if err != nil {
		return kubeadm.Images{}, err
	}
	return kubeadm.ResolveImages(defaults, c.Kubeadm().WithEtcdTag(c.raisedEtcdTag(v, defaults)))
}

// RaisedEtcdTag returns the tag that etcd gets in place of the choice of the kubeadm at a path: the
// installed one, or that of Versions.Etcd, if either is newer. It is "" otherwise, and if the spec pins one.
func (c Config) RaisedEtcdTag(ctx context.Context, v host.View, program string) (string, error) {
	defaults, err := artifact.KubeadmImagesAt(ctx, v, program)
	return c.raisedEtcdTag(v, defaults), err
}

func (c Config) raisedEtcdTag(v host.View, defaults []string) string {
	at := slices.IndexFunc(defaults, isEtcd)
	if at < 0 || !c.ControlPlane() || kubeadm.PinsEtcd(c.Spec.Kubernetes.ClusterConfiguration) {
		return ""
	}
	choice := kubeadm.ImageTag(defaults[at])
	if tag := kubeadm.NewestEtcdTag(choice, state.EtcdTag(v), kubeadm.EtcdTagOf(c.Versions.Etcd)); tag != choice {
		return tag
	}
	return ""
}

func isEtcd(image string) bool { return strings.HasPrefix(path.Base(image), "etcd:") }

// PulledEtcdImage returns etcd's image, or a waiting fault until containerd holds it.
func (c Config) PulledEtcdImage(ctx context.Context, v host.View) (string, error) {
	const hint = "wait until agent status shows the step images as done, and try again"
	images, err := c.Images(ctx, v)
	if err != nil {
		return "", fault.Wait("this node is not prepared yet: %w", err).Hint(hint)
	}
	at := slices.IndexFunc(images.ControlPlane, isEtcd)
	if at < 0 {
		return "", fault.Fail("kubeadm names no etcd image")
	}
	image := images.ControlPlane[at]
	if missing, err := containerd.Dial(v.Path("/")).Missing(ctx, []string{image}); err != nil || len(missing) > 0 {
		return "", fault.Wait("containerd does not hold %s yet", image).Hint(hint)
	}
	return image, nil
}
