//go:build e2e && full

package shipping

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// The module has its own copy of each file, so that it works wherever it is copied to.
func TestTerraformUserDataMatchesTheCloudInitFiles(t *testing.T) {
	type cloudConfig struct {
		Files  []struct{ Path, Permissions, Content string } `yaml:"write_files"`
		Runcmd [][]string
	}
	parse := func(text string) (c cloudConfig) {
		if err := yaml.Unmarshal([]byte(text), &c); err != nil || !strings.HasPrefix(text, "#cloud-config\n") || len(c.Files) == 0 {
			t.Fatalf("not cloud-config that writes files (%v):\n%s", err, text)
		}
		// Terraform quotes every string of agent.yaml.
		c.Files[0].Content = strings.ReplaceAll(c.Files[0].Content, `"`, "")
		return c
	}
	w := newWorkspace(t, "terraform", "modules/user-data", startMoto(t))
	for file, pkg := range map[string]map[string]string{
		"baked.yaml": nil,
		"stock.yaml": {"url": "https://downloads.example.com/nodeboot_amd64.deb", "sha256": strings.Repeat("0", 64)},
	} {
		text, err := os.ReadFile(filepath.Join(lab.Checkout(t), "cloud-init", file))
		if err != nil {
			t.Fatal(err)
		}
		w.set(t, map[string]any{"cluster": "demo", "profile": "worker", "package": pkg})
		w.apply(t)
		if got, want := parse(terraformOutput[string](t, w, "text")), parse(string(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("the module renders\n%+v\nand %s has\n%+v", got, file, want)
		}
	}
}
