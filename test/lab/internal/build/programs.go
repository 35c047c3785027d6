package build

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A module is programs to build from one Go module under test/lab/programs: the one with its name,
// or else sharedModule.
type module struct {
	name     string
	commands map[string]string // file name to package
	stamps   []string          // for the linker's -X
	// requires has the version that go.mod must give each of these Go modules.
	requires map[string]string

	// arch is a GOARCH, or empty for amd64.
	arch string
	// cgoTags, if set, make it a static build with C code, and with these build tags.
	cgoTags string

	// The manifests directory of the Go module manifestsOf is kept too.
	manifestsOf string
}

func (m module) names() []string { return slices.Sorted(maps.Keys(m.commands)) }

// modules lists what every lab needs beside Kubernetes, its etcd and runc, the largest first.
func (b *builder) modules() []module {
	return []module{
		b.argoCDModule(),
		containerdModule(b.pins.number("containerd")),
		b.nodeToolsModule(),
		{name: "coredns", commands: map[string]string{"coredns": "."}},
		b.cniModule(),
		standInModule(),
	}
}

func standInModule() module {
	return module{name: "standin", commands: map[string]string{"pause": "./pause", "calico": "./calico"}}
}

func (b *builder) argoCDModule() module {
	const argoCD = "github.com/argoproj/argo-cd/v3"
	return module{
		name:        "argocd",
		commands:    map[string]string{"argocd": argoCD + "/cmd", "kustomize": "sigs.k8s.io/kustomize/kustomize/v5"},
		stamps:      []string{argoCD + "/common.version=" + b.pins.number("argo-cd")},
		requires:    map[string]string{argoCD: b.pins.Versions["argo-cd"]},
		manifestsOf: argoCD,
	}
}

func (b *builder) nodeToolsModule() module {
	const criTools, aws = "sigs.k8s.io/cri-tools", "k8s.io/cloud-provider-aws"
	return module{
		name:     "nodetools",
		commands: map[string]string{"crictl": criTools + "/cmd/crictl", "ecr-credential-provider": aws + "/cmd/ecr-credential-provider"},
		stamps:   []string{criTools + "/pkg/version.Version=" + b.pins.Versions["crictl"]},
		requires: map[string]string{criTools: b.pins.Versions["crictl"], aws: b.pins.Versions["ecr-credential-provider"]},
	}
}

func (b *builder) cniModule() module {
	const cni = "github.com/containernetworking/plugins"
	return module{
		name:     "cni-plugins",
		commands: commandsIn(cni+"/plugins", "ipam/host-local", "main/bridge", "main/loopback", "main/ptp", "meta/bandwidth", "meta/portmap", "meta/tuning"),
		stamps:   []string{cni + "/pkg/utils/buildversion.BuildVersion=" + b.pins.Versions["cni-plugins"]},
		requires: map[string]string{cni: b.pins.Versions["cni-plugins"]},
	}
}

func containerdModule(version string) module {
	const containerd = "github.com/containerd/containerd/v2"
	return module{
		name:     "containerd-" + version,
		commands: commandsIn(containerd+"/cmd", "containerd", "containerd-shim-runc-v2", "ctr"),
		stamps:   []string{containerd + "/version.Version=v" + version},
		requires: map[string]string{containerd: "v" + version},
	}
}

// runcModule is static, as runc's own release is.
func runcModule(version string) module {
	const runc = "github.com/opencontainers/runc"
	return module{
		name:     "runc-" + version,
		commands: map[string]string{"runc": runc},
		requires: map[string]string{runc: "v" + version},
		cgoTags:  "seccomp,urfave_cli_no_docs",
	}
}

// etcdModule has no stamp, since etcd's version is in its source. The modules of all versions agree
// on the libraries that aren't etcd's own, such as gRPC, so those are compiled once.
func etcdModule(version string) module {
	const server = "go.etcd.io/etcd/server/v3"
	return module{
		name:     "etcd-" + version,
		commands: map[string]string{"etcd": server, "etcdutl": "go.etcd.io/etcd/etcdutl/v3"},
		requires: map[string]string{server: "v" + version},
	}
}

func kubernetesModule(version string) module {
	const kubernetes, stamped = "k8s.io/kubernetes", "k8s.io/component-base/version"
	return module{
		name: "kubernetes-" + version,
		commands: commandsIn(kubernetes+"/cmd",
			"kubeadm", "kubectl", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler"),
		stamps:   []string{stamped + ".gitVersion=v" + version, stamped + ".gitMajor=1", stamped + ".gitMinor=" + strings.Split(version, ".")[1]},
		requires: map[string]string{kubernetes: "v" + version},
	}
}

func commandsIn(parent string, packages ...string) map[string]string {
	commands := map[string]string{}
	for _, pkg := range packages {
		commands[path.Base(pkg)] = parent + "/" + pkg
	}
	return commands
}

// programs returns, for each module's name, the directory of its commands. It builds two at a time,
// so that one compiles while the other downloads or links.
func (b *builder) programs(ctx context.Context, modules []module) (map[string]string, error) {
	dirs := map[string]string{}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(2)
	for _, m := range modules {
		g.Go(func() error {
			dir, err := b.compile(ctx, m)
			mu.Lock()
			defer mu.Unlock()
			dirs[m.name] = dir
			return err
		})
	}
	return dirs, g.Wait()
}
