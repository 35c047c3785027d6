package artifact

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/host"
)

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Inventory is the versions that a machine holds, such as "v1.34.3", or "" for none.
type Inventory struct {
	Kubernetes, Containerd string
}

// Inspect returns the machine's inventory. A program that doesn't run counts as missing.
func Inspect(ctx context.Context, v host.View) Inventory {
	var held Inventory
	held.Kubernetes, _ = Kubeadm("").Installed(ctx, v)
	held.Containerd, _ = Containerd().Installed(ctx, v)
	return held
}

// NewestBaked returns the newest version of a manifest that the machine image holds, or "".
func NewestBaked(v host.View, name string) (found string) {
	entries, _ := v.ReadDir(path.Join(manifestDir, name)) // a stock image has none
	var best *version.Version
	for _, entry := range entries {
		parsed, err := version.ParseGeneric(strings.TrimPrefix(entry.Name(), "release-"))
		if err == nil && (best == nil || best.LessThan(parsed)) {
			best, found = parsed, entry.Name()
		}
	}
	return found
}

// Find returns the path of the program that systemd would run by this name, or "".
func Find(v host.View, name string) string {
	for _, dir := range []string{"/usr/local/sbin", binDir, "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if v.Exists(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return ""
}

// Find returns where the program is, whoever installed it, or "".
func (p Program) Find(v host.View) string {
	switch {
	case path.Dir(p.Path) == binDir:
		return Find(v, p.Name())
	case v.Exists(p.Path):
		return p.Path
	}
	return ""
}

// Destination returns where the program must go to be the one that runs. That is never a package's
// file in /usr/bin: its own place comes earlier in the search path.
func (p Program) Destination(v host.View) string {
	if found := p.Find(v); path.Dir(found) == "/usr/local/sbin" {
		return found
	}
	return p.Path
}

// Installed returns the version of the machine's containerd, runc, kubeadm, kubelet or kubectl, or "".
func (p Program) Installed(ctx context.Context, v host.View) (string, error) {
	file := p.Find(v)
	if file == "" {
		return "", nil
	}
	return p.VersionAt(ctx, v, file)
}

// VersionAt returns the version of a copy of the program, such as "v1.34.3".
func (p Program) VersionAt(ctx context.Context, v host.View, file string) (string, error) {
	output, err := ask(ctx, v, file, p.versionArgs)
	if err != nil {
		return "", err
	}
	number := versionPattern.FindString(output)
	if number == "" {
		return "", fmt.Errorf("%s printed no version: %.80q", file, output)
	}
	return "v" + number, nil
}

// KubeadmImages returns the images that the installed kubeadm uses unless told otherwise.
func KubeadmImages(ctx context.Context, v host.View) ([]string, error) {
	return KubeadmImagesAt(ctx, v, Kubeadm("").Find(v))
}

// KubeadmImagesAt is [KubeadmImages] for the kubeadm at a path.
func KubeadmImagesAt(ctx context.Context, v host.View, kubeadm string) ([]string, error) {
	if kubeadm == "" {
		return nil, errors.New("kubeadm is not installed")
	}
	version, err := Kubeadm("").VersionAt(ctx, v, kubeadm)
	if err != nil {
		return nil, err
	}
	output, err := ask(ctx, v, kubeadm, listImages(version))
	return strings.Fields(output), err
}

// listImages returns kubeadm's arguments. Without the version, kubeadm asks the internet for the latest.
func listImages(version string) []string {
	return []string{"config", "images", "list", "--kubernetes-version", version}
}
