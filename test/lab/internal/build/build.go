// Package build makes what a lab runs on: a root file system, container images,
// a mirror of release files, and moto. It takes them from the machine's package
// registries and keeps them in a cache outside the checkout.
package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// The versions that do not depend on a setting. Those of Go programs repeat
// what their modules under test/lab/programs require.
const (
	containerdVersion = "2.3.7"
	calicoVersion     = "v3.32.1"
	argoCDVersion     = "v3.6.7"
	runcVersion       = "1.4.1"
	toolsVersion      = "v1.37.0" // crictl and the ECR credential provider

	// What LAB_CONTAINERD and LAB_RUNC can add.
	otherContainerd = "2.3.6"
	otherRunc       = "1.4.0"
)

// TestImage has BusyBox's sh, httpd, wget, nslookup and sleep, and little else.
const TestImage = "docker.io/library/busybox:lab"

// Options says where to build from. Settings come from the environment: those of
// AskedVersions, LAB_IMAGES (a directory of image archives) and
// LAB_CALICO ("stand-in", to leave Calico's real manifest alone).
type Options struct {
	Checkout string    // the root of the repository
	Progress io.Writer // gets a line when a part starts and ends; may be nil
}

// Parts is where everything is. All of it is shared between labs: only read it.
type Parts struct {
	RootFS  string // a stock system: systemd and cloud-init, and nothing of Kubernetes
	Images  string // an OCI image layout; org.opencontainers.image.ref.name is each image's full name
	Mirror  string // NAME/VERSION/FILE, each with FILE.sha256
	Moto    string // moto_server
	Kubectl string
	HAProxy string
	Unbaked Unbaked

	// Versions are written as in a spec: the first two without a v.
	Kubernetes, Containerd, Calico, ArgoCD string

	// Asked is what the environment asked for.
	Asked Versions

	// RealCalicoManifest is false when the mirror holds the lab's own manifest
	// under Calico's name.
	RealCalicoManifest bool

	// Replaced names the images that came from LAB_IMAGES.
	Replaced []string
}

// ID differs whenever the root file system, an image or the mirror does. Unbaked is no part of it.
func (p *Parts) ID() string {
	return key(filepath.Base(p.RootFS), filepath.Base(p.Images), filepath.Base(p.Mirror))
}

// CacheDir returns the directory that holds the parts. It may not exist yet.
func CacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "nodeboot"), nil
}

// A builder carries what every recipe needs.
type builder struct {
	cache    string
	checkout string
	log      *log.Logger
}

// sources holds the directories that images and the mirror are put together from.
type sources struct {
	kubernetes kubernetes // the version that is baked
	etcd       string     // the programs of its etcd
	runtime    string     // a conda environment with runc and the CNI plugins
	userland   string     // unpacked Debian packages
	programs   map[string]string
}

// Ensure builds the parts that the cache lacks. It needs root only to build,
// and may be called by several processes at once.
func Ensure(ctx context.Context, o Options) (*Parts, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil, fmt.Errorf("the lab runs on linux/amd64, not on %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	asked, err := AskedVersions()
	if err != nil {
		return nil, err
	}
	archives, err := imageArchives(os.Getenv("LAB_IMAGES"))
	if err != nil {
		return nil, err
	}
	b, err := newBuilder(o)
	if err != nil {
		return nil, err
	}
	calico, err := b.calicoManifest(ctx, os.Getenv("LAB_CALICO"), calicoUpstream())
	if err != nil {
		return nil, err
	}

	p := &Parts{
		Kubernetes: asked.Kubernetes[0], Containerd: containerdVersion, Calico: calicoVersion, ArgoCD: argoCDVersion,
		RealCalicoManifest: calico.real, Asked: asked,
	}
	s, err := b.fetch(ctx, p)
	if err != nil {
		return nil, err
	}
	p.Kubectl = filepath.Join(s.kubernetes.dir, "kubectl")
	if p.Mirror, err = b.mirror(ctx, bakedReleases(s, calico.text)); err != nil {
		return nil, err
	}
	if p.Images, err = b.images(ctx, s); err != nil {
		return nil, err
	}
	if p.Unbaked, err = b.unbaked(ctx, s, asked); err != nil {
		return nil, err
	}
	if len(archives) > 0 {
		if p.Images, p.Replaced, err = b.replaceImages(ctx, p.Images, archives); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func newBuilder(o Options) (*builder, error) {
	cache, err := CacheDir()
	if err != nil {
		return nil, err
	}
	b := &builder{cache: filepath.Join(cache, "parts"), checkout: o.Checkout, log: log.New(cmp.Or(o.Progress, io.Discard), "", 0)}
	if b.checkout, err = filepath.Abs(b.checkout); err != nil {
		return nil, err
	}
	return b, os.MkdirAll(b.cache, 0o755)
}

// fetch gets everything that comes from a registry, with one queue for each:
// two compilers, or two package managers of a kind, would only wait for each other.
func (b *builder) fetch(ctx context.Context, p *Parts) (*sources, error) {
	s := &sources{}

	// The root file system needs this, and it is small.
	var err error
	if s.runtime, err = b.conda(ctx, "runtime", "runc="+runcVersion, "cni-plugins=1.3.0"); err != nil {
		return nil, err
	}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		if s.programs, err = b.programs(ctx); err != nil {
			return err
		}
		if s.kubernetes, err = b.kubernetes(ctx, p.Kubernetes); err != nil {
			return err
		}
		s.etcd, err = b.compile(ctx, etcdModule(s.kubernetes.etcd()))
		return err
	})
	g.Go(func() (err error) {
		if p.HAProxy, err = b.hostPackages(ctx); err != nil {
			return err
		}
		if s.userland, err = b.userland(ctx); err != nil {
			return err
		}
		p.RootFS, err = b.rootFS(ctx, s.runtime)
		return err
	})
	g.Go(func() error {
		// These arrive while the first queue compiles, and it then finds them in the cache.
		for _, version := range p.Asked.Kubernetes {
			if slices.Contains(packagedKubernetes, version) {
				if _, err := b.kubernetes(ctx, version); err != nil {
					return err
				}
			}
		}
		env, err := b.conda(ctx, "moto", "moto=5.1", "flask", "flask-cors")
		p.Moto = filepath.Join(env, "bin", "moto_server")
		return err
	})
	return s, g.Wait()
}
