//go:build e2e

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"
)

const resultsFormat = 1

// results records each case, in a file if it has a path.
type results struct {
	Format int               `json:"format"`
	Cases  map[string]result `json:"cases"`
	path   string
}

type result struct {
	Passed bool `json:"passed"`
	// Kills says where each one really landed.
	Kills  []string `json:"kills"`
	Missed []string `json:"missed,omitempty"`
}

func (r *results) load(t *testing.T) {
	t.Helper()
	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err = errors.Join(err, json.Unmarshal(data, r)); err != nil || r.Format != resultsFormat {
		t.Fatalf("%s has format %d (%v); run without resuming", r.path, r.Format, err)
	}
}

// wants reports whether a case is to be run, given the only one that was asked for, if any.
func (r *results) wants(only, name string) bool {
	return name == only || only == "" && !r.Cases[name].Passed
}

func (r *results) put(t *testing.T, name string, outcome result) {
	t.Helper()
	if r.Cases == nil {
		r.Format, r.Cases = resultsFormat, map[string]result{}
	}
	if r.Cases[name] = outcome; r.path == "" {
		return
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err = errors.Join(err, os.WriteFile(r.path, data, 0o644)); err != nil {
		t.Error(err)
	}
}

func (r *results) String() string {
	var passed, kills, missed int
	for _, outcome := range r.Cases {
		if outcome.Passed {
			passed++
		}
		kills, missed = kills+len(outcome.Kills), missed+len(outcome.Missed)
	}
	return fmt.Sprintf("chaos: %d passed, %d failed (%d kills landed, %d points missed)", passed, len(r.Cases)-passed, kills, missed)
}
