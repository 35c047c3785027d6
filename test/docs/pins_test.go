package docs

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/pins"
)

func TestManualAndExamplesHaveThePinnedVersions(t *testing.T) {
	wantIn := func(file, text string) {
		t.Helper()
		if !strings.Contains(read(t, file), text) {
			t.Errorf("%s lacks %q", file, text)
		}
	}
	for _, project := range []string{pins.Kubernetes, pins.Containerd, pins.Runc, pins.CNIPlugins, pins.Crictl, pins.ECRProvider, pins.Calico, pins.ArgoCD} {
		version := pins.Version(project)
		wantIn("docs/node.md", " "+strings.TrimPrefix(version, "v")+" |")
		wantIn("docs/node.md", "`"+artifact.ReleaseFiles(project, version, "amd64")[0].String()+"`")
	}
	for _, example := range []string{"examples/full.yaml", "terraform/examples/platform/cluster.yaml"} {
		wantIn(example, "version: "+strings.TrimPrefix(pins.Version(pins.Kubernetes), "v")+"\n")
	}
}
