package build

import (
	"context"
)

// Unbaked is what the lab serves but keeps out of the nodes' image, for nodes to upgrade to. Each
// version has parts of its own, so asking for one more neither bakes again nor copies the others.
type Unbaked struct {
	Images  []string // OCI image layouts
	Mirrors []string
}

func (b *builder) unbaked(ctx context.Context, s *sources, v Versions) (Unbaked, error) {
	var layouts [][]image
	var mirrors [][]release
	p := &picker{platform: amd64, root: s.userland}
	etcdVersions := []string{s.kubernetes.etcd()}
	for _, version := range v.Kubernetes[1:] {
		k, err := b.kubernetes(ctx, version)
		if err != nil {
			return Unbaked{}, err
		}
		etcd, err := b.compile(ctx, etcdModule(k.etcd()))
		if err != nil {
			return Unbaked{}, err
		}
		layouts, mirrors = append(layouts, kubeadmImages(p, s, k, etcd)), append(mirrors, k.releases(amd64))
		etcdVersions = append(etcdVersions, k.etcd())
	}
	for _, floor := range floorsBetween(etcdVersions) {
		etcd, err := b.compile(ctx, etcdModule(floor))
		if err != nil {
			return Unbaked{}, err
		}
		layouts = append(layouts, []image{etcdImage(p, etcdRepository+":"+floor+"-0", etcd)})
	}
	if p.err != nil {
		return Unbaked{}, p.err
	}
	for _, version := range v.Containerd {
		dir, err := b.compile(ctx, containerdModule(version))
		if err != nil {
			return Unbaked{}, err
		}
		mirrors = append(mirrors, []release{containerdRelease(version, dir)})
	}
	for _, version := range v.Runc {
		dir, err := b.compile(ctx, runcModule(version))
		if err != nil {
			return Unbaked{}, err
		}
		mirrors = append(mirrors, []release{runcRelease(version, dir)})
	}
	for _, version := range v.CNIPlugins {
		// Only the name is of that version. The plugins are the pinned ones.
		mirrors = append(mirrors, []release{b.cniRelease(amd64, version, s.programs["cni-plugins"])})
	}

	var u Unbaked
	for _, images := range layouts {
		dir, err := b.layout(ctx, amd64, images)
		if err != nil {
			return Unbaked{}, err
		}
		u.Images = append(u.Images, dir)
	}
	for _, releases := range mirrors {
		dir, err := b.mirror(ctx, releases)
		if err != nil {
			return Unbaked{}, err
		}
		u.Mirrors = append(u.Mirrors, dir)
	}
	if v.Arm64 {
		images, mirror, err := b.arm64Worker(ctx, s.kubernetes)
		return Unbaked{append(u.Images, images), append(u.Mirrors, mirror)}, err
	}
	return u, nil
}
