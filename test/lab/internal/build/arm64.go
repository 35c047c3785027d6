package build

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// arm64Worker returns the images and the mirror for an arm64 worker whose system has containerd and runc.
// It has no CoreDNS, so a taint must keep that away. The programs are cross-compiled.
func (b *builder) arm64Worker(ctx context.Context, k kubernetes) (images, mirror string, err error) {
	if slices.Contains(packagedKubernetes, k.version) {
		return "", "", fmt.Errorf("LAB_ARM64 needs a version of Kubernetes that the lab compiles, and %s is conda-forge's", k.version)
	}
	worker := kubernetesModule(k.version)
	maps.DeleteFunc(worker.commands, func(name, _ string) bool {
		return !slices.Contains([]string{"kubeadm", "kubectl", "kubelet", "kube-proxy"}, name)
	})
	modules := []module{worker, b.nodeToolsModule(), b.cniModule(), standInModule()}
	for i := range modules {
		modules[i].arch = arm64.arch
	}
	s := &sources{}
	if s.programs, err = b.programs(ctx, modules); err != nil {
		return "", "", err
	}
	k.dir = s.programs[worker.name]

	args := []string{"--variant=extract", "--architectures=arm64", "--include=busybox,conntrack,iptables,netbase"}
	if s.userland, err = b.bootstrap(ctx, "userland-arm64", args, nil, func(string) error { return nil }); err != nil {
		return "", "", err
	}
	p := &picker{platform: arm64, root: s.userland}
	list := append(everyNodeImages(p, s, k), standInImages(p, s, b.pins.Versions["calico"])...)
	if p.err != nil {
		return "", "", p.err
	}
	if images, err = b.layout(ctx, arm64, list); err != nil {
		return "", "", err
	}
	mirror, err = b.mirror(ctx, append(k.releases(arm64), b.accessoryReleases(arm64, s)...))
	return images, mirror, err
}
