package build

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// toolchain is what Argo CD needs. Using it for every program lets them
// share compiled packages, as far as their modules agree on versions.
const toolchain = "go1.27.3"

// A module is a directory under test/lab/programs, and what to build in it.
type module struct {
	name     string
	commands map[string]string // file name to package
	stamps   []string          // for the linker's -X

	// The manifests directory of the Go module manifestsOf is kept too.
	manifestsOf string
}

// modules lists what every lab needs.
func modules() []module {
	const argoCD = "github.com/argoproj/argo-cd/v3"
	return []module{
		{name: "standin", commands: map[string]string{"pause": "./pause", "calico": "./calico"}},
		containerdModule("containerd", containerdVersion),
		{name: "coredns", commands: map[string]string{"coredns": "."}},
		{
			name:        "argocd",
			commands:    map[string]string{"argocd": argoCD + "/cmd", "kustomize": "sigs.k8s.io/kustomize/kustomize/v5"},
			stamps:      []string{argoCD + "/common.version=" + strings.TrimPrefix(argoCDVersion, "v")},
			manifestsOf: argoCD,
		},
		{
			name: "nodetools",
			commands: map[string]string{
				"crictl":                  "sigs.k8s.io/cri-tools/cmd/crictl",
				"ecr-credential-provider": "k8s.io/cloud-provider-aws/cmd/ecr-credential-provider",
			},
			stamps: []string{"sigs.k8s.io/cri-tools/pkg/version.Version=" + toolsVersion},
		},
	}
}

func containerdModule(name, version string) module {
	const containerd = "github.com/containerd/containerd/v2"
	return module{
		name:     name,
		commands: commandsIn(containerd+"/cmd", "containerd", "containerd-shim-runc-v2", "ctr"),
		stamps:   []string{containerd + "/version.Version=v" + version},
	}
}

// etcdModule has no stamp, since etcd's version is in its source. The modules of all versions agree
// on the libraries that aren't etcd's own, such as gRPC, so those are compiled once.
func etcdModule(version string) module {
	return module{name: "etcd-" + version, commands: map[string]string{"etcd": "go.etcd.io/etcd/server/v3", "etcdutl": "go.etcd.io/etcd/etcdutl/v3"}}
}

func kubernetesModule(version string) module {
	const stamped = "k8s.io/component-base/version"
	return module{
		name: "kubernetes-" + version,
		commands: commandsIn("k8s.io/kubernetes/cmd",
			"kubeadm", "kubectl", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler"),
		stamps: []string{stamped + ".gitVersion=v" + version, stamped + ".gitMajor=1", stamped + ".gitMinor=" + strings.Split(version, ".")[1]},
	}
}

func commandsIn(parent string, names ...string) map[string]string {
	commands := map[string]string{}
	for _, name := range names {
		commands[name] = parent + "/" + name
	}
	return commands
}

// programs returns, for each module's name, the directory of its commands.
func (b *builder) programs(ctx context.Context) (map[string]string, error) {
	dirs := map[string]string{}
	for _, m := range modules() {
		dir, err := b.compile(ctx, m)
		if err != nil {
			return nil, err
		}
		dirs[m.name] = dir
	}
	return dirs, nil
}

func (b *builder) compile(ctx context.Context, m module) (string, error) {
	source := filepath.Join(b.checkout, "test", "lab", "programs", m.name)
	inputs, err := fileSums(os.DirFS(source))
	if err != nil {
		return "", &fs.PathError{Op: "read the module", Path: source, Err: err}
	}
	ldflags := "-ldflags=-s -w"
	for _, stamp := range m.stamps {
		ldflags += " -X " + stamp
	}
	// Nobody debugs these programs, and debug information is slow to make.
	build := []string{"build", "-mod=readonly", "-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-tags=no_btrfs", ldflags}
	names := slices.Sorted(maps.Keys(m.commands))

	goCommand := func(args ...string) *exec.Cmd {
		cmd := command(ctx, "go", args...)
		cmd.Dir = source
		cmd.Env = append(cmd.Env, "PWD="+source, "GOTOOLCHAIN="+toolchain, "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=", "GOOS=linux", "GOARCH=amd64")
		return cmd
	}
	return b.part(ctx, m.name, slices.Concat(inputs, build, names, []string{toolchain}), func(dir string) error {
		for _, targets := range m.invocations(dir) {
			args := slices.Concat(build, targets)
			if err := b.retry(ctx, func() error { return run(goCommand(args...)) }); err != nil {
				return err
			}
		}
		if m.manifestsOf == "" {
			return nil
		}
		root, err := output(goCommand("list", "-m", "-f", "{{.Dir}}", m.manifestsOf))
		if err != nil {
			return err
		}
		return os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS(filepath.Join(strings.TrimSpace(root), "manifests")))
	})
}

// invocations returns the last arguments of each go build that puts the commands in dir. Those that
// are named after their package share one, which keeps every processor busy.
func (m module) invocations(dir string) [][]string {
	var list [][]string
	var together []string
	for _, name := range slices.Sorted(maps.Keys(m.commands)) {
		if pkg := m.commands[name]; path.Base(pkg) == name {
			together = append(together, pkg)
		} else {
			list = append(list, []string{"-o", filepath.Join(dir, name), pkg})
		}
	}
	if len(together) > 0 {
		list = append(list, append([]string{"-o", dir + "/"}, together...))
	}
	return list
}

// fileSums lists the name and hash of each file that a module's build reads.
func fileSums(module fs.FS) ([]string, error) {
	var sums []string
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		isSource := strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go")
		if !isSource && name != "go.mod" {
			return nil
		}
		data, err := fs.ReadFile(module, name)
		sums = append(sums, name, sum(data))
		return err
	})
	return sums, err
}
