//go:build vm

package vm

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

const recordFormat = 1

// record is the progress of the power cuts. It is in the cache, so that any checkout can go on.
type record struct {
	Format int      `json:"format"`
	Seed   uint64   `json:"seed"`
	Series []series `json:"series"`
	path   string
}

// series is the cuts of one bootstrap, one rollout or a few backups. They count only if it passed.
type series struct {
	Case   string `json:"case"`
	Passed bool   `json:"passed"`
	// Cuts says where each one landed.
	Cuts    []string `json:"cuts"`
	Agent   string   `json:"agent"`
	Seconds int      `json:"seconds"`
}

// openRecord goes on with the record, or keeps it as power-cuts.json.old and begins another.
func openRecord(t *testing.T, seed uint64, resume bool) *record {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	r := &record{Format: recordFormat, Seed: seed, path: filepath.Join(cache, "nodeboot", "power-cuts.json")}
	data, err := os.ReadFile(r.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r
	case err == nil && resume:
		err = json.Unmarshal(data, r)
	case err == nil:
		err = os.Rename(r.path, r.path+".old")
	}
	if err != nil || r.Format != recordFormat {
		t.Fatalf("%s has format %d (%v); run without resuming", r.path, r.Format, err)
	}
	return r
}

func (r *record) add(t *testing.T, s series) {
	t.Helper()
	r.Series = append(r.Series, s)
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.WriteFile(r.path+".new", data, 0o644)
	}
	if err == nil {
		err = os.Rename(r.path+".new", r.path)
	}
	if err != nil {
		t.Error(err)
	}
}

// survived counts a case's cuts.
func (r *record) survived(name string) (cuts int) {
	for _, s := range r.Series {
		if s.Case == name && s.Passed {
			cuts += len(s.Cuts)
		}
	}
	return cuts
}

// passed counts a case's series. One that failed is run again with the same seed.
func (r *record) passed(name string) (n int) {
	for _, s := range r.Series {
		if s.Case == name && s.Passed {
			n++
		}
	}
	return n
}
