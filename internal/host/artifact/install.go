package artifact

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Install fetches programs at the same time. Each is installed whole or not at all, and one that
// fails doesn't stop the others, so the next attempt has less to do.
func (d Downloader) Install(ctx context.Context, m *host.Machine, programs ...Program) error {
	errs := make([]error, len(programs))
	var downloads sync.WaitGroup
	for i, p := range programs {
		downloads.Go(func() { errs[i] = d.install(ctx, m, p) })
	}
	downloads.Wait()
	// Only the first error is returned: when the mirror is down, they all say the same.
	return cmp.Or(errs...)
}

func (d Downloader) install(ctx context.Context, m *host.Machine, p Program) error {
	body, err := d.open(ctx, p.ID)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()

	// Files are staged on the destination's file system, and renamed into place once all are verified.
	staging := path.Join(path.Dir(p.Path), ".nodeboot-"+p.Name())
	if err := os.RemoveAll(m.Path(staging)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(m.Path(staging)) }()
	download := path.Join(staging, ".download")
	if err := m.WriteFrom(download, 0o755, body); err != nil {
		// A failed download explains itself; the staging file's name would only confuse.
		if failure, ok := errors.AsType[*fault.Error](err); ok {
			return failure
		}
		return err
	}
	if !strings.HasSuffix(p.ID.File, "gz") {
		return m.Rename(download, p.Path)
	}
	names, err := unpack(m, download, staging)
	if err != nil {
		return fmt.Errorf("unpack %s: %w", p.ID, err)
	}
	if !slices.Contains(names, p.Name()) {
		return fault.Fail("%s holds no program named %s", p.ID, p.Name()).Hint("put the unchanged upstream release file in the mirror")
	}
	// The program itself goes last, because its presence is taken to mean that the whole archive is installed.
	others := slices.DeleteFunc(names, func(name string) bool { return name == p.Name() })
	for _, name := range append(others, p.Name()) {
		if err := m.Rename(path.Join(staging, name), path.Join(path.Dir(p.Path), name)); err != nil {
			return err
		}
	}
	return nil
}

// unpack writes an archive's executables into dir. Their directories are dropped and links are
// skipped, so no entry can reach outside it.
func unpack(m *host.Machine, archive, dir string) (names []string, err error) {
	file, err := os.Open(m.Path(archive))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	for entries := tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return names, nil
		}
		if err != nil {
			return nil, err
		}
		name := path.Base(entry.Name)
		if entry.Typeflag != tar.TypeReg || entry.Mode&0o100 == 0 || strings.HasPrefix(name, ".") || slices.Contains(names, name) {
			continue
		}
		if err := m.WriteFrom(path.Join(dir, name), 0o755, entries); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
}
