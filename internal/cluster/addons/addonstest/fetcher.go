// Package addonstest gives tests a cluster in memory, and small manifests with the shape of Calico's
// and Argo CD's.
package addonstest

import (
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

var (
	//go:embed calico.yaml
	calico string
	//go:embed argo-cd.yaml
	argoCD string
)

// Fetcher serves manifests from memory.
type Fetcher struct {
	// Files holds each manifest by its artifact's name, whatever the version, or by its URL.
	Files map[string]string
	// Asked lists the requests so far.
	Asked []string
}

// NewFetcher returns a Fetcher that has "calico" and "argo-cd".
func NewFetcher() *Fetcher {
	return &Fetcher{Files: map[string]string{"calico": calico, "argo-cd": argoCD}}
}

// Manifest returns the file of the manifest's name.
func (f *Fetcher) Manifest(_ context.Context, m artifact.Manifest) ([]byte, error) {
	f.Asked = append(f.Asked, m.String())
	return f.file(m.Name)
}

// URL returns the file of that address.
func (f *Fetcher) URL(_ context.Context, address, sha256 string) ([]byte, error) {
	f.Asked = append(f.Asked, address+" "+sha256)
	return f.file(address)
}

func (f *Fetcher) file(name string) ([]byte, error) {
	content, ok := f.Files[name]
	if !ok {
		return nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return []byte(content), nil
}

// Spec parses the sections of a spec, to which it adds a name.
func Spec(t testing.TB, sections string) *spec.Cluster {
	t.Helper()
	c, err := spec.Parse("test.yaml", []byte("name: test\n"+sections))
	if err != nil {
		t.Fatal(err)
	}
	return c
}
