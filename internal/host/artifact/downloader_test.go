package artifact

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/pins"
)

// mirror serves files by path. A mishap takes the place of the next answer for its path.
type mirror struct {
	*httptest.Server
	mu      sync.Mutex
	files   map[string]string
	mishaps map[string]http.HandlerFunc
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{files: map[string]string{}, mishaps: map[string]http.HandlerFunc{}}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		m.mu.Lock()
		mishap, content := m.mishaps[name], m.files[name]
		delete(m.mishaps, name)
		m.mu.Unlock()
		switch {
		case mishap != nil:
			mishap(w, r)
		case content == "":
			http.NotFound(w, r)
		default:
			_, _ = fmt.Fprint(w, content)
		}
	}))
	t.Cleanup(m.Close)
	return m
}

func (m *mirror) put(name, content string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[name] = content
}

func (m *mirror) publish(id ID, content string) {
	m.put(id.String(), content)
	m.put(id.String()+".sha256", sum([]byte(content))+"  "+id.File+"\n")
}

func (m *mirror) once(id ID, mishap http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mishaps[id.String()] = mishap
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error()+"\n"+fault.Remedy(err), part) {
			t.Fatalf("got error %v (%s), want one with %q", err, fault.Remedy(err), part)
		}
	}
}

func TestWhoVouchesForAManifest(t *testing.T) {
	const content = "kind: ConfigMap\n"
	good, bad := sum([]byte(content)), strings.Repeat("0", 64)
	for name, c := range map[string]struct{ version, pin, published, want string }{
		"the mirror's checksum":          {version: "v9.0.0", published: good},
		"a pin, over the mirror's":       {version: "v9.0.0", pin: strings.ToUpper(good), published: bad},
		"a wrong pin is not overruled":   {version: "v9.0.0", pin: bad, published: good, want: "artifacts.sha256 says"},
		"the agent's list, failing both": {version: "v3.32.1", want: "tested manifests says c2ab4f9a"},
		"nobody, so it asks for a pin":   {version: "v9.0.0", want: "sha256: {calico/v9.0.0/calico-vxlan.yaml: SUM}"},
		"a checksum file that is not":    {version: "v9.0.0", published: "<html>", want: "holds no SHA-256"},
	} {
		t.Run(name, func(t *testing.T) {
			id, m := calico(c.version), newMirror(t)
			m.put(id.String(), content)
			m.put(id.String()+".sha256", c.published)
			data, err := Downloader{Root: t.TempDir(), Mirror: m.URL, Pins: map[string]string{id.String(): c.pin}}.Manifest(t.Context(), id)
			if c.want != "" {
				wantError(t, err, c.want)
			}
			if (c.want == "") != (string(data) == content) {
				t.Errorf("got %q, %v", data, err)
			}
		})
	}
}

func TestTableOverrulesTheChecksumBesideAProgram(t *testing.T) {
	// The table need not have a program's checksum, and open treats all of its files alike.
	id, m := ReleaseFiles(pins.Calico, pins.Version(pins.Calico), "")[0], newMirror(t)
	m.publish(id, "changed, with its checksum")
	_, err := readAll(Downloader{Mirror: m.URL}.open(t.Context(), id))
	wantError(t, err, "table of pins says "+pins.SHA256(id.String()), "artifacts.sha256")

	own := map[string]string{id.String(): sum([]byte("changed, with its checksum"))}
	if _, err := readAll(Downloader{Mirror: m.URL, Pins: own}.open(t.Context(), id)); err != nil {
		t.Errorf("with the spec's pin: %v", err)
	}
}

func TestImageComesFirstUnlessItsCopyIsDamaged(t *testing.T) {
	h, id := hosttest.New(t), calico("v3.9.0")
	if err := h.Write(Baked(id.ID, []byte("baked"))...); err != nil {
		t.Fatal(err)
	}
	h.Put("/srv/mirror/"+id.String(), "mirrored")
	h.Put("/srv/mirror/"+id.String()+".sha256", sum([]byte("mirrored")))
	downloader := Downloader{Root: h.Path("/"), Mirror: "/srv/mirror"}
	for _, want := range []string{"baked", "mirrored"} {
		if data, err := downloader.Manifest(t.Context(), id); string(data) != want {
			t.Fatalf("got %q, %v; want %q", data, err, want)
		}
		h.Put(manifestDir+"/"+id.String(), "bak")
	}
	downloader.Mirror = "/srv/empty"
	_, err := downloader.Manifest(t.Context(), id)
	wantError(t, err, "no such file", "the image's copy: refused")
}

func TestBusyServerIsRetried(t *testing.T) {
	id, m := calico("v9.0.0"), newMirror(t)
	m.publish(id.ID, "content")
	m.once(id.ID, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	if data, err := (Downloader{Root: t.TempDir(), Mirror: m.URL}).Manifest(t.Context(), id); string(data) != "content" {
		t.Fatalf("got %q, %v", data, err)
	}
}

func TestDownloadsGoThroughTheProxy(t *testing.T) {
	origin, proxy := newMirror(t), newMirror(t)
	proxy.put("file", "content")
	downloader := Downloader{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }}
	if data, err := downloader.URL(t.Context(), origin.URL+"/file", sum([]byte("content"))); string(data) != "content" {
		t.Fatalf("got %q, %v", data, err)
	}
}

func TestErrorsHideAnAddressesSecrets(t *testing.T) {
	m := newMirror(t)
	address := strings.Replace(m.URL, "//", "//user:hunter2@", 1) + "/file?token=hunter2"
	for _, want := range []string{"HTTP 404", "connection refused"} {
		_, err := Downloader{}.URL(t.Context(), address, "")
		wantError(t, err, m.URL+"/file", want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the secret is in %q", err)
		}
		m.Close()
	}
}

func TestVersionCannotLeaveItsDirectory(t *testing.T) {
	for _, version := range []string{"", "..", "../../etc", "v1?x", "a/b"} {
		_, err := Downloader{Root: t.TempDir(), Mirror: "/mirror"}.Manifest(t.Context(), calico(version))
		wantError(t, err, "not of the form")
	}
}

func TestReadsEachPublishersChecksumFile(t *testing.T) {
	want, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for _, text := range []string{
		want,
		want + "  runc.arm64\n",
		want + " *dist/runc.arm64\r\n",
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + other + "  runc.amd64\n" + want + "  runc.arm64\n-----BEGIN PGP SIGNATURE-----\n",
	} {
		if got := FindSum(text, "runc.arm64"); got != want {
			t.Errorf("got %q from %q", got, text)
		}
	}
	if got := FindSum(other+"  runc.amd64\n", "runc.arm64"); got != "" {
		t.Errorf("took another file's sum, %s", got)
	}
}

func TestUpstreamAddresses(t *testing.T) {
	for id, want := range map[ID]string{
		{"kubernetes-arm64", "v1.34.3", "kubelet"}:                                    "https://dl.k8s.io/release/v1.34.3/bin/linux/arm64/kubelet.sha256",
		{"runc", "v1.4.1", "runc.arm64"}:                                              "https://github.com/opencontainers/runc/releases/download/v1.4.1/runc.sha256sum",
		{"containerd", "v2.3.7", "c.tar.gz"}:                                          "https://github.com/containerd/containerd/releases/download/v2.3.7/c.tar.gz.sha256sum",
		{"ecr-credential-provider", "v1.37.0", "ecr-credential-provider-linux-arm64"}: "https://artifacts.k8s.io/binaries/cloud-provider-aws/v1.37.0/linux/arm64/ecr-credential-provider-linux-arm64.sha256",
	} {
		if _, checksum := id.Upstream(); checksum != want {
			t.Errorf("%s: the checksum is at %q, want %q", id, checksum, want)
		}
	}
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// calico names a manifest of which the agent has been tested with one version.
func calico(version string) Manifest {
	return Manifest{ID: ID{"calico", version, "calico-vxlan.yaml"}, Tested: map[string]string{"v3.32.1": strings.Repeat("c2ab4f9a", 8)}[version]}
}
