package artifact

import (
	"cmp"
	"context"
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
)

// manifestDir holds an image's manifests, laid out as a mirror is.
const manifestDir = "/usr/share/nodeboot/manifests"

// largestManifest is some thirty times the size of Argo CD's.
const largestManifest = 64 << 20

// Downloader is where files come from. Its zero value is this machine's image, then upstream.
type Downloader struct {
	// Root is the machine's root directory, "/" if unset.
	Root string
	// Mirror is a URL or a directory that stands in for every upstream site.
	Mirror string
	// Pins holds SHA-256 sums by NAME/VERSION/FILE. A pin overrules any published checksum.
	Pins map[string]string
	// Proxy chooses the HTTP proxy. If unset, the environment does.
	Proxy func(*http.Request) (*url.URL, error)
}

// Manifest returns a verified manifest from the image, else the mirror, else upstream.
func (d Downloader) Manifest(ctx context.Context, id ID) ([]byte, error) {
	if err := id.validate(); err != nil {
		return nil, fault.Fail("%w", err)
	}
	image := d
	image.Mirror = manifestDir
	data, baked := readAll(image.open(ctx, id))
	if baked == nil {
		return data, nil
	}
	data, err := readAll(d.open(ctx, id))
	if err != nil && !errors.Is(baked, fs.ErrNotExist) {
		err = fmt.Errorf("%w; and the image's copy: %s", err, baked.Error())
	}
	return data, err
}

// URL returns what an address serves, if it has the given SHA-256.
func (d Downloader) URL(ctx context.Context, address, sha256 string) ([]byte, error) {
	body, err := d.get(ctx, address)
	if err != nil {
		return nil, err
	}
	return readAll(verify(body, shown(address), sha256, "the spec"), nil)
}

// Baked returns the files that keep a manifest in the image, where Manifest looks first.
func Baked(id ID, data []byte) []host.File {
	name := path.Join(manifestDir, id.String())
	return []host.File{{Path: name + ".sha256", Data: fmt.Appendf(nil, "%s  %s\n", sum(data), id.File)}, {Path: name, Data: data}}
}

// open returns a file's content. The reader fails, in place of ending, if the content is wrong.
func (d Downloader) open(ctx context.Context, id ID) (io.ReadCloser, error) {
	if err := id.validate(); err != nil {
		return nil, fault.Fail("%w", err)
	}
	file, checksum := id.upstream()
	if d.Mirror != "" {
		file = strings.TrimSuffix(d.Mirror, "/") + "/" + id.String()
		checksum = file + ".sha256"
	}
	// The file comes first, so that a wrong version is reported as that, not as a missing pin.
	body, err := d.get(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", id, err)
	}
	want, authority, err := d.expected(ctx, id, checksum)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	return verify(body, id.String(), want, authority), nil
}

// expected returns the SHA-256 that a file must have, and who says so.
func (d Downloader) expected(ctx context.Context, id ID, checksum string) (want, authority string, err error) {
	if pin := d.Pins[id.String()]; pin != "" {
		return pin, "artifacts.sha256", nil
	}
	if checksum != "" {
		text, err := readAll(d.get(ctx, checksum))
		if err == nil {
			if want = findSum(string(text), id.File); want == "" {
				return "", "", fault.Wait("%s holds no SHA-256 of %s", shown(checksum), id.File).
					Hint("mend that file, or pin %s under artifacts.sha256", id)
			}
			return want, shown(checksum), nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", "", fmt.Errorf("fetch the checksum of %s: %w", id, err)
		}
	}
	if want = id.tested(); want != "" {
		return want, "the agent's list of tested manifests", nil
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
