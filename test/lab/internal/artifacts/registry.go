// Package artifacts serves what nodes download: container images, and the
// mirror of release files. Either can be made to misbehave.
package artifacts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

var pullPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs)/(?:sha256:([0-9a-f]{64})|([\w.-]+))$`)

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    platform          `json:"platform"`
	Annotations map[string]string `json:"annotations"`
}

func (d descriptor) name() string { return d.Annotations["org.opencontainers.image.ref.name"] }

// Registry serves OCI image layouts for pulling, as a mirror of every registry.
type Registry struct {
	blobs     []string // a directory for each layout
	manifests []descriptor
	indexes   map[string][]byte // by digest
	instances *vpc.Table
	faults    *faults.Set
}

// NewRegistry reads each layout's index, in which each image has its full name. Of two images with
// one name and architecture, the first is served.
func NewRegistry(layouts []string, instances *vpc.Table, faults *faults.Set) (*Registry, error) {
	g := &Registry{instances: instances, faults: faults}
	for _, layout := range layouts {
		text, err := os.ReadFile(filepath.Join(layout, "index.json"))
		if err != nil {
			return nil, err
		}
		var index struct{ Manifests []descriptor }
		if err := json.Unmarshal(text, &index); err != nil {
			return nil, fmt.Errorf("%s: %w", layout, err)
		}
		g.blobs = append(g.blobs, filepath.Join(layout, "blobs", "sha256"))
		g.manifests = append(g.manifests, index.Manifests...)
	}
	return g, g.joinPlatforms()
}

func (g *Registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v2/" {
		return
	}
	parts := pullPath.FindStringSubmatch(r.URL.Path)
	if parts == nil {
		http.NotFound(w, r)
		return
	}
	repository, digest, tag := parts[1], parts[2], parts[3]
	// containerd tells a mirror which registry it had in mind.
	name := strings.TrimPrefix(r.URL.Query().Get("ns")+"/"+repository+":"+tag, "/")
	from, _ := g.instances.At(r.RemoteAddr)
	if g.faults.Hits(faults.Withhold, from.Name, within(name)) {
		http.NotFound(w, r)
		return
	}
	mediaType := "application/octet-stream"
	for _, m := range g.manifests {
		if m.Digest == "sha256:"+digest || m.name() == name || strings.HasSuffix(m.name(), "/"+name) {
			digest, mediaType = strings.TrimPrefix(m.Digest, "sha256:"), m.MediaType
			break
		}
	}
	if digest == "" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Docker-Content-Digest", "sha256:"+digest)
	if index, ok := g.indexes[digest]; ok {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(index))
		return
	}
	http.ServeFileFS(w, r, holder(g.blobs, digest), digest)
}

func within(text string) func(part string) bool {
	return func(part string) bool { return strings.Contains(text, part) }
}
