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

// TestImage has BusyBox's sh, httpd, wget, nslookup and sleep, and little else.
const TestImage = "docker.io/library/busybox:lab"

// Options says where to build from. Settings come from the environment: those of
// AskedVersions, LAB_IMAGES (a directory of image archives), LAB_SUITES ("on"),
// LAB_DOWNLOAD ("off", to compile Kubernetes) and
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
	Suites  string // ginkgo and each SUITE.test; empty without LAB_SUITES

	// Versions are written as in a spec: the first two without a v.
	Kubernetes, Containerd, Calico, ArgoCD string

	// Unpinned has the SHA-256, by path, of each file in the mirrors that the agent's table of pins has
	// another for. The lab makes its own files, so a spec must pin those.
	Unpinned map[string]string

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
	pins     pins
	log      *log.Logger
	// releaseSite has the programs of Kubernetes. Without one they are compiled.
	releaseSite string
}

// sources holds the directories that images and the mirror are put together from.
type sources struct {
	kubernetes kubernetes // the version that is baked
	etcd       string     // the programs of its etcd
	runc       string
	userland   string // unpacked Debian packages
	programs   map[string]string
}

// Ensure builds the parts that the cache lacks. It needs root only to build,
// and may be called by several processes at once.
func Ensure(ctx context.Context, o Options) (*Parts, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil, fmt.Errorf("the lab runs on linux/amd64, not on %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	asked, err := AskedVersions(o.Checkout)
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
	withSuites, err := b.suitesAsked(asked.Kubernetes[0])
	if err != nil {
		return nil, err
	}
	calico, err := b.calicoManifest(ctx, os.Getenv("LAB_CALICO"), b.calicoUpstream())
	if err != nil {
		return nil, err
	}

	p := &Parts{
		Kubernetes: asked.Kubernetes[0], Containerd: b.pins.number("containerd"), Calico: b.pins.Versions["calico"], ArgoCD: b.pins.Versions["argo-cd"],
		RealCalicoManifest: calico.real, Asked: asked,
	}
	s, err := b.fetch(ctx, p)
	if err != nil {
		return nil, err
	}
	p.Kubectl = filepath.Join(s.kubernetes.dir, "kubectl")
	if p.Mirror, err = b.mirror(ctx, b.bakedReleases(s, calico.text)); err != nil {
		return nil, err
	}
	if p.Images, err = b.images(ctx, s); err != nil {
		return nil, err
	}
	if p.Unbaked, err = b.unbaked(ctx, s, asked); err != nil {
		return nil, err
	}
	if withSuites {
		if err := b.addSuites(ctx, p); err != nil {
			return nil, err
		}
	}
	if p.Unpinned, err = b.pins.differing(append([]string{p.Mirror}, p.Unbaked.Mirrors...)); err != nil {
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
	if b.releaseSite, err = releaseSite(); err != nil {
		return nil, err
	}
	if b.pins, err = readPins(b.checkout); err != nil {
		return nil, err
	}
	return b, os.MkdirAll(b.cache, 0o755)
}

// fetch gets everything that comes from a registry, with one queue for each:
// two package managers of a kind would only wait for each other.
func (b *builder) fetch(ctx context.Context, p *Parts) (*sources, error) {
	s := &sources{}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		// Kubernetes goes first, since its kubeadm names the etcd.
		if s.kubernetes, err = b.kubernetes(ctx, p.Kubernetes); err != nil {
			return err
		}
		etcd := etcdModule(s.kubernetes.etcd())
		s.programs, err = b.programs(ctx, append(b.modules(), etcd))
		s.etcd = s.programs[etcd.name]
		return err
	})
	g.Go(func() (err error) {
		if p.HAProxy, err = b.hostPackages(ctx); err != nil {
			return err
		}
		if s.userland, err = b.userland(ctx); err != nil {
			return err
		}
		if p.RootFS, err = b.rootFS(ctx); err != nil {
			return err
		}
		s.runc, err = b.compile(ctx, runcModule(b.pins.number("runc")))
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
