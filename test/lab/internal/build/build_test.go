package build

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const checkout = "../../../.."

func testBuilder(t *testing.T) *builder {
	t.Helper()
	pinned, err := readPins(checkout)
	check(t, err)
	return &builder{cache: t.TempDir(), checkout: checkout, pins: pinned, log: log.New(io.Discard, "", 0)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConcurrentCallersBuildAPartOnce(t *testing.T) {
	b := testBuilder(t)
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			dir, err := b.part(t.Context(), "thing", nil, func(dir string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(dir, "file"), nil, 0o644)
			})
			if err != nil || !exists(filepath.Join(dir, "file")) {
				t.Errorf("got an unfinished part: %v", err)
			}
		})
	}
	callers.Wait()
	if builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestInterruptedPartIsBuiltAfresh(t *testing.T) {
	b := testBuilder(t)
	cut := errors.New("cut off")
	_, err := b.part(t.Context(), "thing", nil, func(dir string) error {
		return errors.Join(cut, os.WriteFile(filepath.Join(dir, "half"), nil, 0o644))
	})
	if !errors.Is(err, cut) {
		t.Fatalf("got %v", err)
	}
	dir, err := b.part(t.Context(), "thing", nil, func(dir string) error { return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644) })
	check(t, err)
	if exists(filepath.Join(dir, "half")) || !exists(filepath.Join(dir, "whole")) {
		t.Error("the first attempt shows in the second")
	}
}

func TestOnlySourcesChangeAModulesKey(t *testing.T) {
	keyWith := func(file, text string) string {
		module := fstest.MapFS{"go.mod": {Data: []byte("module x")}, file: {Data: []byte(text)}}
		sums, err := fileSums(module)
		check(t, err)
		return key(sums...)
	}
	if keyWith("a/main.go", "1") == keyWith("a/main.go", "2") {
		t.Error("an edited source has the same key")
	}
	if keyWith("a/main_test.go", "1") != keyWith("a/main_test.go", "2") {
		t.Error("an edited test has another key")
	}
}

func TestAptSourceIsTheDistributionsOwn(t *testing.T) {
	for _, c := range []struct{ name, suite, targets, want string }{
		{
			"another vendor uses the suite's name", "bookworm",
			"http://vendor.test/apt/ bookworm main\nhttp://mirror.test/debian/ bookworm-updates main\nhttp://mirror.test/debian/ bookworm main\n",
			"deb http://mirror.test/debian/ bookworm main",
		},
		{
			"Ubuntu needs universe", "noble",
			"http://mirror.test/ubuntu/ noble main\nhttp://mirror.test/ubuntu/ noble main\nhttp://mirror.test/ubuntu/ noble restricted\nhttp://mirror.test/ubuntu/ noble universe\n",
			"deb http://mirror.test/ubuntu/ noble main universe",
		},
		{"a private mirror has any name", "trixie", "http://cache.test/pool/ trixie main\n", "deb http://cache.test/pool/ trixie main"},
		{"there is none", "trixie", "http://mirror.test/debian/ bookworm main\n", ""},
	} {
		if got, err := aptSource(c.targets, c.suite); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestCalicoManifestFallsBackInOrder(t *testing.T) {
	const genuine = "kind: DaemonSet\n"
	standIn := strings.ReplaceAll(calicoStandIn, ":VERSION", ":"+testBuilder(t).pins.Versions["calico"])
	for _, c := range []struct {
		name, setting, mirrored, served string
		want, wantErr                   string
	}{
		{name: "in the mirror", mirrored: genuine, want: genuine},
		{name: "upstream", served: genuine, want: genuine},
		{name: "neither", want: standIn},
		{name: "upstream serves something else", served: "<html>", want: standIn},
		{name: "forced", setting: "stand-in", mirrored: genuine, want: standIn},
		{name: "edited in the mirror", mirrored: "edited", wantErr: "has the SHA-256"},
		{name: "an unknown setting", setting: "real", wantErr: `LAB_CALICO is "real"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			b, mirror := testBuilder(t), ""
			if c.mirrored != "" {
				mirror = t.TempDir()
				check(t, createFile(filepath.Join(mirror, b.calicoFile()), release{text: c.mirrored}.write))
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.served == "" {
					http.NotFound(w, r)
				}
				_, _ = io.WriteString(w, c.served)
			}))
			defer server.Close()
			got, err := b.calicoManifest(t.Context(), c.setting, upstream{server.URL, sum([]byte(genuine)), mirror})
			if c.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("got %v, want %q", err, c.wantErr)
				}
				return
			}
			if err != nil || string(got.text) != c.want || got.real != (c.want == genuine) {
				t.Errorf("got %.30q, real %v, %v", got.text, got.real, err)
			}
		})
	}
}

func TestLayerListsParentsFirstAndOnce(t *testing.T) {
	var layer bytes.Buffer
	check(t, writeTar(&layer, []entry{{name: "a/b/file", text: "x"}, {name: "a/dir/"}, {name: "a/dir/link", link: "/a/b/file"}}))
	var got []string
	for r := tar.NewReader(&layer); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		got = append(got, h.Name)
	}
	if want := []string{"a/", "a/b/", "a/b/file", "a/dir/", "a/dir/link"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// digests maps each name in a layout to its image's digest.
func digests(t *testing.T, dir string) map[string]string {
	t.Helper()
	index, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	manifest, err := index.IndexManifest()
	check(t, err)
	named := map[string]string{}
	for _, m := range manifest.Manifests {
		if named[m.Annotations[refName]] != "" {
			t.Errorf("%s is there twice", m.Annotations[refName])
		}
		named[m.Annotations[refName]] = m.Digest.String()
	}
	return named
}

func TestArchivesReplaceImagesOfTheSameName(t *testing.T) {
	const kept = "example.test/kept:1"
	own, archives := t.TempDir(), t.TempDir()
	check(t, writeLayout(own, amd64, []image{{names: []string{TestImage, kept}, layers: [][]entry{{{name: "file"}}}}}))
	before := digests(t, own)
	theirs, err := random.Image(100, 1)
	check(t, err)
	check(t, tarball.WriteToFile(filepath.Join(archives, "busybox.tar"), name.MustParseReference("busybox:lab"), theirs))

	images, err := imageArchives(archives)
	check(t, err)
	dir, replaced, err := testBuilder(t).replaceImages(t.Context(), own, images)
	check(t, err)

	after := digests(t, dir)
	if !slices.Equal(replaced, []string{TestImage}) || after[TestImage] == before[TestImage] || after[kept] != before[kept] || len(after) != 2 {
		t.Errorf("replaced %q; before %v; after %v", replaced, before, after)
	}
	if digests(t, own)[TestImage] != before[TestImage] {
		t.Error("the lab's own layout changed")
	}
}

func TestBadSettingsAreRefusedBeforeAnyWork(t *testing.T) {
	junk := t.TempDir()
	check(t, os.WriteFile(filepath.Join(junk, "junk.tar"), []byte("junk"), 0o644))
	for _, c := range []struct{ variable, value, want string }{
		{"LAB_KUBERNETES", "1.29", "the lab has 1.31.4, 1.32.3, 1.33.4,"},
		{"LAB_KUBERNETES", "1.33.4,1.34", `LAB_KUBERNETES names "1.34"`},
		{"LAB_CONTAINERD", "1.6.0", `LAB_CONTAINERD names "1.6.0"`},
		{"LAB_RUNC", ",", `LAB_RUNC names ""`},
		{"LAB_DOWNLOAD", "no", `LAB_DOWNLOAD is "no"`},
		{"LAB_PREVIOUS", "yes", `LAB_PREVIOUS is "yes"`},
		{"LAB_IMAGES", t.TempDir(), "holds no image archive"},
		{"LAB_IMAGES", junk, "junk.tar is not what"},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Setenv("XDG_CACHE_HOME", t.TempDir())
			t.Setenv("LAB_CALICO", "stand-in")
			t.Setenv("LAB_KUBERNETES", "")
			t.Setenv(c.variable, c.value)
			if _, err := Ensure(t.Context(), Options{Checkout: checkout}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
