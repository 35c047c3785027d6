package main

import (
	"context"
	"io"
	"io/fs"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

// mirror is a directory that is laid out as artifacts.mirror is.
type mirror struct{ root fs.FS }

func (m mirror) tags(_ context.Context, _ string, files []artifact.ID) (tags []string, err error) {
	entries, err := fs.ReadDir(m.root, files[0].Name)
	for _, entry := range entries {
		tags = append(tags, entry.Name())
	}
	return tags, err
}

func (m mirror) open(_ context.Context, id artifact.ID) (file io.ReadCloser, checksums []byte, err error) {
	if _, published := id.Upstream(); published != "" {
		if checksums, err = fs.ReadFile(m.root, id.String()+".sha256"); err != nil {
			return nil, nil, err
		}
	}
	file, err = m.root.Open(id.String())
	return file, checksums, err
}

// endOfLife returns no dates, since a mirror has no schedule.
func (mirror) endOfLife(context.Context) (map[string]string, error) { return map[string]string{}, nil }
