package artifact

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/pins"
)

// manifestDir holds the manifests that are baked into a machine image, laid out like a mirror.
const manifestDir = "/usr/share/nodeboot/manifests"

// largestManifest limits what is read into memory. It is about thirty times the size of Argo CD's.
const largestManifest = 64 << 20

// Downloader fetches release files and manifests, and verifies them. Its zero value downloads from upstream.
type Downloader struct {
	// Root is the machine's root directory, "/" if unset.
	Root string
	// Mirror is a URL or a directory that stands in for every upstream site.
	Mirror string
	// Pins holds SHA-256 sums by NAME/VERSION/FILE. A pin overrules every other checksum.
	Pins map[string]string
	// Proxy chooses the HTTP proxy. If unset, the environment does.
	Proxy func(*http.Request) (*url.URL, error)
}

// Manifest returns a verified manifest from the machine image, or else from the mirror or upstream.
func (d Downloader) Manifest(ctx context.Context, m Manifest) ([]byte, error) {
	if err := m.validate(); err != nil {
		return nil, fault.Fail("%w", err)
	}
	image := d
	image.Mirror = manifestDir
	data, bakedErr := readAll(image.openFrom(ctx, m.ID, m.URL, "", builtIn{fallback: m.Tested}))
	if bakedErr == nil {
		return data, nil
	}
	data, err := readAll(d.openFrom(ctx, m.ID, m.URL, "", builtIn{fallback: m.Tested}))
	if err != nil && !errors.Is(bakedErr, fs.ErrNotExist) {
		err = fmt.Errorf("%w; and the image's copy: %s", err, bakedErr.Error())
	}
	return data, err
}

// URL returns what an address serves, if it has the given SHA-256.
func (d Downloader) URL(ctx context.Context, address, wantSHA256 string) ([]byte, error) {
	body, err := d.get(ctx, address)
	if err != nil {
		return nil, err
	}
	return readAll(verify(body, shown(address), wantSHA256, "the spec"), nil)
}

// Baked returns the files that store a manifest in a machine image, where Manifest looks first.
func Baked(id ID, data []byte) []host.File {
	name := path.Join(manifestDir, id.String())
	return []host.File{{Path: name + ".sha256", Data: fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), id.File)}, {Path: name, Data: data}}
}

// open returns a program's file. If the SHA-256 is wrong, the last read returns an error.
func (d Downloader) open(ctx context.Context, id ID) (io.ReadCloser, error) {
	if err := id.validate(); err != nil {
		return nil, fault.Fail("%w", err)
	}
	file, checksum := id.Upstream()
	return d.openFrom(ctx, id, file, checksum, builtIn{always: pins.SHA256(id.String())})
}

// builtIn is the agent's own checksum of a file. A program's always counts, since whoever can change a
// file on a server can change the checksum beside it. A manifest's counts only if the mirror has none,
// so that a mirror may hold an edited one.
type builtIn struct{ always, fallback string }

// openFrom is given upstream's addresses of a file and its checksum.
func (d Downloader) openFrom(ctx context.Context, id ID, file, checksum string, own builtIn) (io.ReadCloser, error) {
	if d.Mirror != "" {
		file = strings.TrimSuffix(d.Mirror, "/") + "/" + id.String()
		checksum = file + ".sha256"
	}
	// The file is opened before its checksum, so that a wrong version is reported as a missing file
	// and not as a missing pin.
	body, err := d.get(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", id, err)
	}
	want, origin, err := d.expected(ctx, id, checksum, own)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return verify(body, id.String(), want, origin), nil
}

// expected returns the SHA-256 that a file must have, and where that sum came from.
func (d Downloader) expected(ctx context.Context, id ID, checksum string, own builtIn) (want, origin string, err error) {
	if pin := d.Pins[id.String()]; pin != "" {
		return pin, "artifacts.sha256", nil
	}
	if own.always != "" {
		return own.always, "the agent's table of pins", nil
	}
	if checksum != "" {
		text, err := readAll(d.get(ctx, checksum))
		if err == nil {
			if want = FindSum(string(text), id.File); want == "" {
				return "", "", fault.Wait("%s holds no SHA-256 of %s", shown(checksum), id.File).
					Hint("correct that file, or pin %s under artifacts.sha256", id)
			}
			return want, shown(checksum), nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", "", fmt.Errorf("fetch the checksum of %s: %w", id, err)
		}
	}
	if own.fallback != "" {
		return own.fallback, "the agent's list of tested manifests", nil
	}
	return "", "", fault.Fail("%s has no published checksum, and the agent has not been tested with it", id).
		Hint("pin it in the spec: artifacts: {sha256: {%s: SUM}}", id)
}

func (d Downloader) root() string { return cmp.Or(d.Root, "/") }

func readAll(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(io.LimitReader(body, largestManifest+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestManifest {
		return nil, fault.Fail("the file is over %d MiB", largestManifest>>20)
	}
	return data, nil
}
