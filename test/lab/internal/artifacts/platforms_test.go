package artifacts

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func TestNameWithTwoArchitecturesIsAnIndexOfTheFirstOfEach(t *testing.T) {
	var layouts []string
	for _, image := range []struct{ digest, arch string }{{"aa", "amd64"}, {"bb", "amd64"}, {"cc", "arm64"}} {
		dir := t.TempDir()
		index := fmt.Sprintf(`{"manifests": [{"digest": "sha256:%s", "platform": {"os": "linux", "architecture": %q},
			"annotations": {"org.opencontainers.image.ref.name": "registry.k8s.io/pause:3"}}]}`, image.digest, image.arch)
		if err := os.WriteFile(filepath.Join(dir, "index.json"), []byte(index), 0o644); err != nil {
			t.Fatal(err)
		}
		layouts = append(layouts, dir)
	}
	registry, err := NewRegistry(layouts, &vpc.Table{}, &faults.Set{})
	if err != nil {
		t.Fatal(err)
	}
	get := func(reference string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		registry.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v2/pause/manifests/"+reference+"?ns=registry.k8s.io", nil))
		return reply
	}

	reply := get("3")
	var index struct{ Manifests []descriptor }
	if err := json.Unmarshal(reply.Body.Bytes(), &index); err != nil || len(index.Manifests) != 2 ||
		index.Manifests[0].Digest != "sha256:aa" || index.Manifests[1].Platform.Architecture != "arm64" {
		t.Fatalf("got %s, %v", reply.Body, err)
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(reply.Body.Bytes()))
	if header := get(digest).Header(); header.Get("Docker-Content-Digest") != digest || header.Get("Content-Type") != indexType {
		t.Errorf("by its digest %s, the index has the header %v", digest, header)
	}
}
