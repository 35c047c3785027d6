package compat

import (
	"embed"
	"encoding/json"
	"io/fs"
	"path"
	"testing"

	"github.com/google/go-cmp/cmp"
)

//go:embed testdata/format-1
var fixtures embed.FS

const fixtureDir = "testdata/format-1"

// Fixture returns one file that the release stored. The README in testdata/format-1 lists them.
func Fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := fixtures.ReadFile(path.Join(fixtureDir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Install calls put for each fixture below dir, with its path from there and a leading slash.
// That is a file's name on its machine, or a parameter's name in SSM.
func Install(t testing.TB, dir string, put func(name, content string)) {
	t.Helper()
	tree, err := fs.Sub(fixtures, path.Join(fixtureDir, dir))
	if err == nil {
		err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				put("/"+name, string(Fixture(t, path.Join(dir, name))))
			}
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}

// WantWhole fails the test unless opened, encoded as JSON, has every value of the stored JSON at
// the same place. It may have more keys, since a later agent may add fields.
func WantWhole(t testing.TB, stored []byte, opened any) {
	t.Helper()
	encoded, err := json.Marshal(opened)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if err := json.Unmarshal(stored, &want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(encoded, &got); err != nil {
		t.Fatal(err)
	}
	dropAddedKeys(want, got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("it did not open whole (-stored +opened):\n%s", diff)
	}
}

func dropAddedKeys(stored, opened any) {
	switch opened := opened.(type) {
	case map[string]any:
		stored, _ := stored.(map[string]any)
		for key, value := range opened {
			if old, ok := stored[key]; ok {
				dropAddedKeys(old, value)
			} else {
				delete(opened, key)
			}
		}
	case []any:
		stored, _ := stored.([]any)
		for i := range min(len(stored), len(opened)) {
			dropAddedKeys(stored[i], opened[i])
		}
	}
}
