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
		lab.Install(t, "mke2fs", "e2fsprogs")
		lab.UpdatePackageLists(t)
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
