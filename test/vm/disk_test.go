//go:build vm

package vm

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

//go:embed disk.sh
var diskScript string

// install installs a Debian package, unless its program is there.
func install(t *testing.T, program, pkg string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		updatePackageLists(t)
		run(t, "apt-get", "install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", pkg)
	}
}

// updatePackageLists goes on after a failure, which may be that of a source that isn't needed.
func updatePackageLists(t *testing.T) {
	t.Helper()
	if out, err := exec.Command("apt-get", "update").CombinedOutput(); err != nil {
		t.Logf("apt-get update: %v\n%s", err, out)
	}
}

// disk returns the directory with the guest's disk.img and vmlinuz. It is kept with the baked
// image that it was made from, so a new bake discards it.
func disk(t *testing.T, l *lab.Lab) string {
	t.Helper()
	var image struct {
		Layers     []string
		Containerd string
	}
	if err := json.Unmarshal([]byte(l.Run(t, "image")), &image); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(filepath.Dir(image.Containerd), fmt.Sprintf("vm-%.6x", sha256.Sum256([]byte(diskScript))))
	if _, err := os.Stat(dir); err != nil {
		install(t, "mke2fs", "e2fsprogs")
		updatePackageLists(t)
		run(t, "unshare", "--mount", "./disk.sh", dir, strings.Join(image.Layers, ":"), image.Containerd)
	}
	return dir
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
