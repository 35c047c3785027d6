// Package addonstest gives tests small manifests with the shape of Calico's and Argo CD's.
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

// Source serves manifests from memory.
type Source struct {
	// Files holds each manifest by its artifact's name, whatever the version, or by its URL.
	Files map[string]string
	// Asked lists the requests so far.
	Asked []string
}

// NewSource returns a Source that has "calico" and "argo-cd".
func NewSource() *Source {
	return &Source{Files: map[string]string{"calico": calico, "argo-cd": argoCD}}
}

// Manifest returns the file of id's name.
func (s *Source) Manifest(_ context.Context, id artifact.ID) ([]byte, error) {
	s.Asked = append(s.Asked, id.String())
	return s.file(id.Name)
}

// URL returns the file of that address.
func (s *Source) URL(_ context.Context, address, sha256 string) ([]byte, error) {
	s.Asked = append(s.Asked, address+" "+sha256)
	return s.file(address)
}

func (s *Source) file(name string) ([]byte, error) {
	content, ok := s.Files[name]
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
