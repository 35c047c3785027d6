package build

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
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

// sharedModule has the pinned containerd and the CNI plugins, which share many libraries.
const sharedModule = "pinned"

// source returns the directory of the Go module that m is built from.
func (b *builder) source(m module) string {
	programs := filepath.Join(b.checkout, "test", "lab", "programs")
	if own := filepath.Join(programs, m.name); exists(filepath.Join(own, "go.mod")) {
		return own
	}
	return filepath.Join(programs, sharedModule)
}

// flags returns those of go build.
func (b *builder) flags(m module) []string {
	tags, ldflags := "-tags=no_btrfs", "-ldflags=-s -w"
	if m.cgoTags != "" {
		tags, ldflags = "-tags=netgo,osusergo,"+m.cgoTags, ldflags+" -extldflags=-static"
	}
	for _, stamp := range m.stamps {
		ldflags += " -X " + stamp
	}
	// Nobody debugs these programs, and debug information is slow to make.
	return []string{"-mod=readonly", "-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", tags, ldflags}
}

// goCommand prepares the go command in m's Go module.
func (b *builder) goCommand(ctx context.Context, m module, args ...string) *exec.Cmd {
	cmd := command(ctx, "go", args...)
	cmd.Dir = b.source(m)
	cgo := "0"
	if m.cgoTags != "" {
		cgo = "1"
	}
	cmd.Env = append(cmd.Env, "PWD="+cmd.Dir, "GOTOOLCHAIN="+toolchain, "CGO_ENABLED="+cgo, "GOWORK=off", "GOFLAGS=",
		"GOOS=linux", "GOARCH="+cmp.Or(m.arch, "amd64"),
		// The compiler and the linker otherwise spend much of their time collecting garbage.
		"GOGC=off", "GOMEMLIMIT=1500MiB")
	return cmd
}

// partOf returns the name and the inputs of the part that holds m's commands.
func (b *builder) partOf(m module) (name string, inputs []string, err error) {
	sums, err := fileSums(os.DirFS(b.source(m)))
	if err != nil {
		return "", nil, &fs.PathError{Op: "read the module", Path: b.source(m), Err: err}
	}
	if name = m.name; m.arch != "" {
		name += "-" + m.arch
	}
	return name, slices.Concat(sums, []string{"build"}, b.flags(m), m.names(), []string{toolchain}), nil
}

// compiled reports whether the cache has m's commands.
func (b *builder) compiled(m module) bool {
	name, inputs, err := b.partOf(m)
	return err == nil && finished(b.partDir(name, inputs))
}

// compile returns the directory that holds m's commands.
func (b *builder) compile(ctx context.Context, m module) (string, error) {
	name, inputs, err := b.partOf(m)
	if err != nil {
		return "", err
	}
	return b.part(ctx, name, inputs, func(dir string) error {
		if err := b.checkRequires(ctx, m); err != nil {
			return err
		}
		var stale int
		if err := b.retry(ctx, func() (err error) { stale, err = b.stalePackages(ctx, m); return err }); err != nil {
			return err
		}
		compiled := &meter{log: b.log, name: name, total: stale}
		for _, targets := range m.invocations(dir) {
			if err := compiled.run(b.goCommand(ctx, m, slices.Concat([]string{"build", "-v"}, b.flags(m), targets)...)); err != nil {
				return err
			}
		}
		if m.manifestsOf == "" {
			return nil
		}
		root, err := output(b.goCommand(ctx, m, "list", "-m", "-f", "{{.Dir}}", m.manifestsOf))
		if err != nil {
			return err
		}
		return os.CopyFS(filepath.Join(dir, "manifests"), os.DirFS(filepath.Join(strings.TrimSpace(root), "manifests")))
	})
}

// stalePackages downloads what m needs, and counts the packages that Go's build cache lacks.
func (b *builder) stalePackages(ctx context.Context, m module) (int, error) {
	const format = `{{if and .Stale (ne .StaleReason "not installed but available in build cache")}}{{.ImportPath}}{{end}}`
	args := slices.Concat([]string{"list", "-deps", "-f", format}, b.flags(m))
	for _, name := range m.names() {
		args = append(args, m.commands[name])
	}
	list, err := output(b.goCommand(ctx, m, args...))
	return len(strings.Fields(list)), err
}

// checkRequires keeps the lab from serving one version under the name of another.
func (b *builder) checkRequires(ctx context.Context, m module) error {
	for required, want := range m.requires {
		var got string
		err := b.retry(ctx, func() (err error) {
			got, err = output(b.goCommand(ctx, m, "list", "-e", "-m", "-f", "{{(or .Replace .).Version}}", required))
			return err
		})
		if err != nil {
			return err
		}
		if got = strings.TrimSpace(got); got != want {
			return fmt.Errorf("%s/go.mod has %s at %q; bring it to %s", b.source(m), required, got, want)
		}
	}
	return nil
}

// invocations returns the last arguments of each go build that puts the commands in dir. Those that
// are named after their package share one, which keeps every processor busy.
func (m module) invocations(dir string) [][]string {
	var list [][]string
	var together []string
	for _, name := range m.names() {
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
