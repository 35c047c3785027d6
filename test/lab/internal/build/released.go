package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const kubernetesReleases = "https://dl.k8s.io/release"

// errUnreachable is a site's failure to answer, after which the lab compiles what it would have downloaded.
var errUnreachable = errors.New("it can't be downloaded")

// releaseSite returns where to download Kubernetes from, or "" if LAB_DOWNLOAD says not to.
func releaseSite() (string, error) {
	switch setting := os.Getenv("LAB_DOWNLOAD"); setting {
	case "":
		return kubernetesReleases, nil
	case "off":
		return "", nil
	default:
		return "", fmt.Errorf(`LAB_DOWNLOAD is %q; it may be "off" or empty`, setting)
	}
}

// downloadOrCompile returns the directory of a version's programs. Compiling Kubernetes is the longest
// part of a first build, so its makers' release is taken if it is within reach. The cache comes first.
func (b *builder) downloadOrCompile(ctx context.Context, version string) (string, error) {
	m := kubernetesModule(version)
	if b.releaseSite == "" || b.compiled(m) {
		return b.compile(ctx, m)
	}
	dir, err := b.download(ctx, version, m.names())
	if errors.Is(err, errUnreachable) && ctx.Err() == nil {
		b.log.Printf("compiling Kubernetes, since %v", errors.Unwrap(err))
		return b.compile(ctx, m)
	}
	return dir, err
}

// download checks each program against the table of pins, or else against the published checksum.
func (b *builder) download(ctx context.Context, version string, programs []string) (string, error) {
	return b.part(ctx, "kubernetes-release-"+version, programs, func(dir string) error {
		for _, name := range programs {
			address := b.releaseSite + "/v" + version + "/bin/linux/amd64/" + name
			var published strings.Builder
			if err := get(ctx, &published, address+".sha256", 10*time.Second); err != nil {
				return err
			}
			want := b.pins.SHA256[path.Join("kubernetes-amd64", "v"+version, name)]
			if want == "" {
				want = strings.TrimSpace(published.String())
			}
			b.log.Printf("downloading %s", address)
			got, err := createHashed(filepath.Join(dir, name), func(w io.Writer) error { return get(ctx, w, address, 10*time.Minute) })
			if err != nil {
				return err
			}
			if got != want {
				return fmt.Errorf("%s has the SHA-256 %s, not %.64q; to compile it instead, set LAB_DOWNLOAD=off", address, got, want)
			}
		}
		return nil
	})
}

func get(ctx context.Context, w io.Writer, address string, limit time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: limit}).Do(request)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: %s: %s", errUnreachable, address, response.Status)
	}
	if _, err := io.Copy(w, response.Body); err != nil {
		return fmt.Errorf("%w: %s: %w", errUnreachable, address, err)
	}
	return nil
}
