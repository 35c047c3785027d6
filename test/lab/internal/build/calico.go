package build

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// calicoFile is where a mirror keeps Calico's manifest.
func (b *builder) calicoFile() string {
	return "calico/" + b.pins.Versions["calico"] + "/calico-vxlan.yaml"
}

//go:embed calico-stand-in.yaml
var calicoStandIn string

type manifest struct {
	text []byte
	real bool
}

// An upstream is where the makers publish a file, and what it must hold.
type upstream struct {
	url    string
	sha256 string
	// mirror, if set, is a directory or a URL that stands in for the makers' site.
	mirror string
}

func (b *builder) calicoUpstream() upstream {
	return upstream{
		url:    "https://raw.githubusercontent.com/projectcalico/calico/" + b.pins.Versions["calico"] + "/manifests/calico-vxlan.yaml",
		sha256: b.pins.SHA256[b.calicoFile()],
		mirror: os.Getenv("LAB_UPSTREAM"),
	}
}

// calicoManifest returns the real manifest if it is in the mirror, in the
// cache or within reach, and otherwise the lab's own.
func (b *builder) calicoManifest(ctx context.Context, setting string, from upstream) (manifest, error) {
	standIn := manifest{text: []byte(strings.ReplaceAll(calicoStandIn, ":VERSION", ":"+b.pins.Versions["calico"]))}
	switch setting {
	case "stand-in":
		return standIn, nil
	case "":
	default:
		return manifest{}, fmt.Errorf(`LAB_CALICO is %q; it may be "stand-in" or empty`, setting)
	}

	if filepath.IsAbs(from.mirror) {
		name := filepath.Join(from.mirror, b.calicoFile())
		text, err := os.ReadFile(name)
		return manifest{text, true}, cmp.Or(err, from.verify(name, text))
	} else if from.mirror != "" {
		from.url = strings.TrimSuffix(from.mirror, "/") + "/" + b.calicoFile()
	}
	cached := filepath.Join(b.cache, "calico-"+from.sha256+".yaml")
	if text, err := os.ReadFile(cached); err == nil && from.verify(cached, text) == nil {
		return manifest{text, true}, nil
	}
	text, err := from.download(ctx)
	if err != nil && from.mirror != "" {
		return manifest{}, fmt.Errorf("LAB_UPSTREAM: %w", err)
	} else if err != nil {
		b.log.Printf("using a stand-in for Calico's manifest: %v", err)
		return standIn, ctx.Err()
	}
	return manifest{text, true}, os.WriteFile(cached, text, 0o644)
}

// download gives up early, since many machines that run the lab are offline.
func (u upstream) download(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", u.url, response.Status)
	}
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u.url, err)
	}
	return text, u.verify(u.url, text)
}

func (u upstream) verify(source string, text []byte) error {
	if got := sum(text); got != u.sha256 {
		return fmt.Errorf("%s has the SHA-256 %s, not %s", source, got, u.sha256)
	}
	return nil
}
