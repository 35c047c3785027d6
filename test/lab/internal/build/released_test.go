package build

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestKubernetesIsDownloadedIfItCanBeVerified(t *testing.T) {
	// The checkout has no module, so an attempt to compile shows as this error.
	const compiles = "read the module"
	for name, c := range map[string]struct {
		pin, kubelet string
		status       int
		wantErr      string
	}{
		"as published":              {kubelet: "kubelet"},
		"as pinned":                 {kubelet: "kubelet", pin: sum([]byte("kubelet"))},
		"damaged":                   {kubelet: "damaged", wantErr: "has the SHA-256"},
		"as published, but not pin": {kubelet: "kubelet", pin: sum([]byte("other")), wantErr: "has the SHA-256"},
		"behind a firewall":         {status: http.StatusForbidden, wantErr: compiles},
	} {
		t.Run(name, func(t *testing.T) {
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				program, isSum := strings.CutSuffix(path.Base(r.URL.Path), ".sha256")
				switch {
				case c.status != 0 || path.Dir(r.URL.Path) != "/v1.40.1/bin/linux/amd64":
					w.WriteHeader(http.StatusForbidden)
				case isSum:
					_, _ = io.WriteString(w, sum([]byte(program)))
				default:
					_, _ = io.WriteString(w, strings.Replace(program, "kubelet", c.kubelet, 1))
				}
			}))
			defer site.Close()
			b := testBuilder(t)
			b.checkout, b.releaseSite, b.pins.SHA256["kubernetes-amd64/v1.40.1/kubelet"] = t.TempDir(), site.URL, c.pin

			dir, err := b.downloadOrCompile(t.Context(), "1.40.1")
			if c.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("got %v, want %q", err, c.wantErr)
				}
				return
			}
			check(t, err)
			site.Close()
			if again, err := b.downloadOrCompile(t.Context(), "1.40.1"); again != dir {
				t.Errorf("offline, the cache gives %q, %v", again, err)
			}
			if got, err := os.ReadFile(filepath.Join(dir, "kube-scheduler")); string(got) != "kube-scheduler" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
