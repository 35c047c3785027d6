package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestPatchesAreTriedWhenTheManifestCanBeHad(t *testing.T) {
	laptop(t)
	directory, manifest := t.TempDir(), []byte(addonstest.NewFetcher().Files["calico"])
	file := filepath.Join(directory, "calico", spec.CalicoVersion, "calico-vxlan.yaml")
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{file: manifest, file + ".sha256": fmt.Appendf(nil, "%x  calico-vxlan.yaml\n", sha256.Sum256(manifest))} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(http.FileServer(http.Dir(directory)))
	t.Cleanup(server.Close)

	const noMatch = "cluster.yaml:5:7: calico.patches[0]: it matches no object"
	for _, c := range []struct {
		command, mirror, target string
		code                    int
		want                    string
	}{
		{"validate", directory, "calico-node", 0, "valid: "},
		{"validate", directory, "calico-nod", 1, noMatch},
		{"validate", server.URL, "calico-nod", 0, "calico.patches were not checked: validate downloads no manifest"},
		{"publish", server.URL, "calico-node", 0, "Published"},
		{"publish", server.URL, "calico-nod", 1, noMatch},
		{"publish", server.URL + "/empty", "calico-nod", 0, "calico.patches were not checked: fetch calico"},
	} {
		wantCommand(t, c.code, c.want, c.command, specFile(t, fmt.Sprintf(`name: demo
artifacts: {mirror: %q}
calico:
  patches:
    - target: {kind: DaemonSet, name: %s}
      patch: [{op: add, path: /spec/minReadySeconds, value: 5}]
`, c.mirror, c.target)))
	}
}
