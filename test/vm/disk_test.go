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

//go:embed serial-shell.sh
var shellScript string

// debian12 is the lab's baked image with Debian's cloud kernel. Its disk is kept with the image
// that it was made from, so a new bake discards it.
func debian12(t *testing.T) system {
	t.Helper()
	image := bakedImage(t)
	dir := filepath.Join(filepath.Dir(image.Containerd), fmt.Sprintf("vm-%.6x", sha256.Sum256([]byte(diskScript+shellScript))))
	if _, err := os.Stat(dir); err != nil {
		lab.Install(t, "mke2fs", "e2fsprogs")
		lab.UpdatePackageLists(t)
		run(t, "unshare", "--mount", "./disk.sh", dir, strings.Join(image.Layers, ":"), image.Containerd)
	}
	return system{hardware: amd64, kernel: filepath.Join(dir, "vmlinuz"), disk: filepath.Join(dir, "disk.img")}
}

// image is a root file system's layers, topmost first, and the content of its /var/lib/containerd.
type image struct {
	Layers     []string
	Containerd string
}

// bakedImage needs no running lab.
func bakedImage(t *testing.T) (baked image) {
	t.Helper()
	cmd := exec.Command(labProgram(t), "image")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &baked)
	}
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return baked
}

func labProgram(t *testing.T) string {
	return filepath.Join(lab.Checkout(t), "bin", "lab")
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}
