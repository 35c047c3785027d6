package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/pins"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	runcReleases  = "https://api.github.com/repos/opencontainers/runc/releases?per_page=100"
	runcDownloads = "https://github.com/opencontainers/runc/releases/download/"
)

// sites answers for every host, from memory. The text 403 stands for that status.
type sites map[string]string

func (s sites) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch text, ok := s[r.URL.String()]; {
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	case text == "403":
		w.WriteHeader(http.StatusForbidden)
	default:
		_, _ = w.WriteString(text)
	}
	return w.Result(), nil
}

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func newSites() sites {
	return sites{
		runcReleases: `[{"tag_name": "v1.6.0"}, {"tag_name": "v1.5.12", "prerelease": true}, {"tag_name": "v1.5.11"},
			{"tag_name": "v1.5.9"}, {"tag_name": "v1.5.10"}, {"tag_name": "chart-1"}]`,
		runcDownloads + "v1.5.10/runc.amd64":     "amd",
		runcDownloads + "v1.5.10/runc.arm64":     "arm",
		runcDownloads + "v1.5.10/runc.sha256sum": "-----BEGIN PGP SIGNED MESSAGE-----\n" + sum("amd") + "  runc.amd64\n" + sum("arm") + "  runc.arm64\n",

		"https://api.github.com/repos/projectcalico/calico/releases?per_page=100":                    `[{"tag_name": "v3.32.1"}]`,
		"https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico-vxlan.yaml": "kind: List",

		scheduleDir + "schedule.yaml": `schedules: [{release: "1.36", endOfLifeDate: "2027-07-14"}]`,
		scheduleDir + "eol.yaml":      `branches: [{release: "1.33", endOfLifeDate: 2026-06-28}, {release: 1.30, endOfLifeDate: "2025-07-15"}]`,
	}
}

const before = `{"versions": {"calico": "v3.32.1", "runc": "v1.5.4"}, "sha256": {"runc/v1.5.4/runc.amd64": "kept"},
	"kubernetesEndOfLife": {"1.36": "2027-06-28"}}`

// refreshed returns what a file that held table holds after a run.
func refreshed(t *testing.T, table string, from source) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "pins.json")
	if err := os.WriteFile(file, []byte(table), 0o644); err != nil {
		t.Fatal(err)
	}
	failure := refresher{from, []string{"amd64", "arm64"}, log.New(io.Discard, "", 0)}.rewrite(t.Context(), file)
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), failure
}

func parse(t *testing.T, text string) (table pins.Table) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		t.Fatal(err)
	}
	return table
}

func TestNewestCompletePatchIsPinned(t *testing.T) {
	got, err := refreshed(t, before, upstream{&http.Client{Transport: newSites()}})
	want := pins.Table{
		Versions: map[string]string{"calico": "v3.32.1", "runc": "v1.5.10"},
		SHA256: map[string]string{
			"calico/v3.32.1/calico-vxlan.yaml": sum("kind: List"), "runc/v1.5.4/runc.amd64": "kept",
			"runc/v1.5.10/runc.amd64": sum("amd"), "runc/v1.5.10/runc.arm64": sum("arm"),
		},
		KubernetesEndOfLife: map[string]string{"1.33": "2026-06-28", "1.36": "2027-07-14"},
	}
	if diff := cmp.Diff(want, parse(t, got)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestTroubleLeavesTheTableAlone(t *testing.T) {
	for name, c := range map[string]struct{ address, text, want string }{
		"a file differs from its checksum": {runcDownloads + "v1.5.10/runc.arm64", "changed", "but the published one is"},
		"the checksum file is empty":       {runcDownloads + "v1.5.10/runc.sha256sum", "", `the published one is ""`},
		"the site refuses":                 {runcDownloads + "v1.5.10/runc.amd64", "403", "403"},
		"not even the pin has its files":   {runcReleases, "[]", "runc/v1.5.4/runc.arm64"},
		"the schedule has another form":    {scheduleDir + "eol.yaml", "versions: []", "lists no version"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSites()
			s[c.address] = c.text
			if got, err := refreshed(t, before, upstream{&http.Client{Transport: s}}); got != before || err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, and the table %s", err, got)
			}
		})
	}
}

// The checkout's table, refreshed from a mirror of what it pins, has a checksum for every file.
func TestEveryPinGetsItsChecksums(t *testing.T) {
	text, err := os.ReadFile("../../internal/pins/pins.json")
	if err != nil {
		t.Fatal(err)
	}
	want, files := parse(t, string(text)), fstest.MapFS{}
	for project, tag := range want.Versions {
		for _, id := range append(artifact.ReleaseFiles(project, tag, "amd64"), artifact.ReleaseFiles(project, tag, "arm64")...) {
			name := id.String()
			files[name], files[name+".sha256"] = &fstest.MapFile{Data: []byte(name)}, &fstest.MapFile{Data: []byte(sum(name))}
			if want.SHA256[name] == "" {
				want.SHA256[name] = sum(name)
			}
		}
	}
	got, err := refreshed(t, string(text), mirror{files})
	if diff := cmp.Diff(want, parse(t, got)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	for minor := spec.OldestMinor; minor <= spec.NewestMinor; minor++ {
		if _, known := pins.EndOfLife(fmt.Sprintf("1.%d", minor)); !known {
			t.Errorf("the table has no end of life for Kubernetes 1.%d", minor)
		}
	}
}
