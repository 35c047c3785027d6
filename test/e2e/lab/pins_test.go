//go:build e2e

package lab

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/pins"
)

// The program behind `make pins` reads the lab's mirror, for a table that is behind and has no checksums.
func TestPinsAreRefreshedFromTheMirror(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", "")
	out, err := exec.Command(filepath.Join(Checkout(t), "bin", "lab"), "mirror").Output()
	if err != nil {
		t.Fatalf("lab mirror: %v", err)
	}
	mirror := strings.TrimSpace(string(out))

	table := pins.Table{Versions: map[string]string{}, SHA256: map[string]string{}}
	for _, project := range []string{pins.Kubernetes, pins.Containerd, pins.Runc, pins.CNIPlugins, pins.Crictl, pins.ECRProvider, pins.Calico, pins.ArgoCD} {
		pinned := pins.Version(project)
		table.Versions[project] = pinned[:strings.LastIndex(pinned, ".")] + ".0"
	}
	text, err := json.Marshal(table)
	if err != nil {
		t.Fatal(err)
	}
	file := WriteFile(t, string(text))
	refresh := exec.Command("go", "run", "./packaging/pins", "-table", file, "-mirror", mirror, "-arch", "amd64")
	refresh.Dir = Checkout(t)
	if out, err := refresh.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if text, err = os.ReadFile(file); err != nil || json.Unmarshal(text, &table) != nil {
		t.Fatalf("%v\n%s", err, text)
	}

	for project, version := range table.Versions {
		if version != pins.Version(project) {
			t.Errorf("%s is at %s, and the mirror has %s", project, version, pins.Version(project))
		}
		for _, id := range artifact.ReleaseFiles(project, version, "amd64") {
			published, err := os.ReadFile(filepath.Join(mirror, id.String()+".sha256"))
			if got := table.SHA256[id.String()]; err != nil || got != artifact.FindSum(string(published), id.File) {
				t.Errorf("%s got the checksum %q, and the mirror says %q (%v)", id, got, published, err)
			}
		}
	}
}
