package build

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// toolchain is what Argo CD needs. Using it for every program lets them
	// share compiled packages, as far as their modules agree on versions.
	toolchain = "go1.27.3"

	// compiledKubernetes is the version that conda-forge lacks.
	compiledKubernetes = "1.37.2"
)

// A module is a directory under test/lab/programs, and what to build in it.
type module struct {
	name     string
	commands map[string]string // file name to package
	stamps   []string          // for the linker's -X

	// The manifests directory of the Go module manifestsOf is kept too.
	manifestsOf string
}

func modules(withKubernetes bool) []module {
	const containerd = "github.com/containerd/containerd/v2"
	const argoCD = "github.com/argoproj/argo-cd/v3"
	list := []module{
		{name: "standin", commands: map[string]string{"pause": "./pause", "calico": "./calico"}},
		{name: "etcd", commands: map[string]string{"etcd": "go.etcd.io/etcd/server/v3", "etcdutl": "go.etcd.io/etcd/etcdutl/v3"}},
		{
			name:     "containerd",
			commands: commandsIn(containerd+"/cmd", "containerd", "containerd-shim-runc-v2", "ctr"),
			stamps:   []string{containerd + "/version.Version=v" + containerdVersion},
		},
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
	if withKubernetes {
		const version = "k8s.io/component-base/version"
		list = append(list, module{
			name: "kubernetes",
			commands: commandsIn("k8s.io/kubernetes/cmd",
				"kubeadm", "kubectl", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler"),
			stamps: []string{
				version + ".gitVersion=v" + compiledKubernetes,
				version + ".gitMajor=1",
				version + ".gitMinor=" + strings.Split(compiledKubernetes, ".")[1],
			},
		})
	}
	return list
}

func commandsIn(parent string, names ...string) map[string]string {
	commands := map[string]string{}
	for _, name := range names {
		commands[name] = parent + "/" + name
	}
	return commands
}

// programs returns, for each module's name, the directory of its commands.
func (b *builder) programs(ctx context.Context, withKubernetes bool) (map[string]string, error) {
	dirs := map[string]string{}
	for _, m := range modules(withKubernetes) {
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
		for _, name := range names {
			b.log.Printf("  compiling %s", name)
			args := slices.Concat(build, []string{"-o", filepath.Join(dir, name), m.commands[name]})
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
