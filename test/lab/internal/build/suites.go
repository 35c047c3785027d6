package build

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Suites are the packages under Kubernetes' test/ that the lab can run.
var Suites = []string{"e2e", "e2e_kubeadm"}

const kubernetesTests = "k8s.io/kubernetes/test"

// suitesAsked reads LAB_SUITES.
func (b *builder) suitesAsked(kubernetes string) (bool, error) {
	switch setting, pinned := os.Getenv("LAB_SUITES"), b.pins.number("kubernetes"); {
	case setting == "":
		return false, nil
	case setting != "on":
		return false, fmt.Errorf(`LAB_SUITES is %q; it may be "on" or empty`, setting)
	case kubernetes != pinned:
		return false, fmt.Errorf("LAB_SUITES has only the tests of Kubernetes %s, but LAB_KUBERNETES starts with %s", pinned, kubernetes)
	}
	return true, nil
}

// addSuites gives p the suites' programs, and the images that their conformance tests pull.
func (b *builder) addSuites(ctx context.Context, p *Parts) error {
	// Some tests compare their own version with the cluster's.
	m := kubernetesModule(p.Kubernetes)
	m.name = "suites"
	m.commands = map[string]string{
		"ginkgo":           "github.com/onsi/ginkgo/v2/ginkgo",
		"agnhost":          kubernetesTests + "/images/agnhost",
		"nonewprivs":       kubernetesTests + "/images/nonewprivs",
		"sample-apiserver": "k8s.io/sample-apiserver",
	}
	commands, err := b.compile(ctx, m)
	if err != nil {
		return err
	}
	p.Suites, err = b.part(ctx, "suite-tests", append([]string{commands}, Suites...), func(dir string) error {
		return b.compileSuites(ctx, m, commands, dir)
	})
	if err != nil {
		return err
	}
	layout, err := b.suiteImages(ctx, p.Suites, commands)
	p.Unbaked.Images = append(p.Unbaked.Images, layout)
	return err
}

// compileSuites puts in dir each SUITE.test, ginkgo, the names of the tests' images, and the files
// that Kubernetes' own recipes copy into those.
func (b *builder) compileSuites(ctx context.Context, m module, commands, dir string) error {
	// The tests spend their time waiting for the cluster, and compile faster without optimization.
	args := slices.Concat([]string{"test", "-c", "-vet=off"}, b.flags(m),
		[]string{"-gcflags=" + kubernetesTests + "/...=-dwarf=false -N -l", "-o", dir + "/"})
	for _, suite := range Suites {
		args = append(args, kubernetesTests+"/"+suite)
	}
	if err := b.retry(ctx, func() error { return run(b.goCommand(ctx, m, args...)) }); err != nil {
		return err
	}
	names, err := output(command(ctx, filepath.Join(dir, "e2e.test"), "--list-images"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "images"), []byte(names), 0o644); err != nil {
		return err
	}
	recipes, err := output(b.goCommand(ctx, m, "list", "-find", "-f", "{{.Dir}}/..", m.commands["agnhost"]))
	if err != nil {
		return err
	}
	for _, file := range []string{"agnhost/porter/localhost.crt", "agnhost/porter/localhost.key", "nautilus/html/data.json", "nautilus/html/nautilus.jpg"} {
		if err := copyFile(filepath.Join(dir, filepath.Base(file)), filepath.Join(strings.TrimSpace(recipes), file)); err != nil {
			return err
		}
	}
	return os.Link(filepath.Join(commands, "ginkgo"), filepath.Join(dir, "ginkgo"))
}
