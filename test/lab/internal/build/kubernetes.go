package build

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// kubernetes is one version of Kubernetes.
type kubernetes struct {
	version string
	dir     string     // of its programs
	images  imageNames // those that its kubeadm asks for
}

// kubernetes installs, downloads or compiles a version, and asks its kubeadm for the names of its images.
func (b *builder) kubernetes(ctx context.Context, version string) (k kubernetes, err error) {
	k.version = version
	if slices.Contains(packagedKubernetes, version) {
		k.dir, err = b.conda(ctx, "kubernetes", "kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version)
		k.dir = filepath.Join(k.dir, "bin")
	} else {
		k.dir, err = b.downloadOrCompile(ctx, version)
	}
	if err != nil {
		return k, err
	}
	dir, err := b.part(ctx, "kubeadm-images", []string{k.dir}, func(dir string) error {
		list, err := output(command(ctx, filepath.Join(k.dir, "kubeadm"), "config", "images", "list", "--kubernetes-version", version))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "names"), []byte(list), 0o644)
	})
	if err != nil {
		return k, err
	}
	list, err := os.ReadFile(filepath.Join(dir, "names"))
	if err != nil {
		return k, err
	}
	k.images = byShortName(strings.Fields(string(list)))
	if !strings.HasPrefix(k.images["etcd"], etcdRepository+":") {
		return k, fmt.Errorf("kubeadm %s names no image of %s, only:\n%s", version, etcdRepository, list)
	}
	return k, nil
}

// etcd returns the version of etcd that kubeadm asks for: 3.6.5 for the tag 3.6.5-0.
func (k kubernetes) etcd() string {
	version, _, _ := strings.Cut(strings.TrimPrefix(k.images["etcd"], etcdRepository+":"), "-")
	return version
}

// releases returns the programs that nodes download.
func (k kubernetes) releases(on platform) []release {
	var releases []release
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		releases = append(releases, release{name: path.Join("kubernetes-"+on.arch, "v"+k.version, name), from: filepath.Join(k.dir, name)})
	}
	return releases
}
