package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
)

func TestAReplacedFileShowsForOneLook(t *testing.T) {
	file := filepath.Join(t.TempDir(), "etcd.yaml")
	point := trip.Point{Replaced: file, Text: "3.6"}
	var seen traces
	for _, step := range []struct {
		write string
		want  bool
	}{{"", false}, {"3.5", false}, {"3.6", true}, {"", false}} {
		if step.write != "" {
			if err := os.WriteFile(file+".new", []byte(step.write), 0o644); err != nil {
				t.Fatal(err)
			}
			if err := os.Rename(file+".new", file); err != nil {
				t.Fatal(err)
			}
		}
		before := seen
		seen = before.next([]trip.Point{point})
		if got := happened(point, before, seen); got != step.want {
			t.Errorf("after writing %q: got %t", step.write, got)
		}
	}
}

func TestEventsOfATurn(t *testing.T) {
	healthy := trip.Point{Leaves: "applying", Enters: "done"}
	applies := func(n int) traces { return traces{applies: map[string]int{"rollout": n}} }
	for name, c := range map[string]struct {
		point       trip.Point
		before, now traces
		want        bool
	}{
		"the stage changes":      {healthy, traces{turn: "applying"}, traces{turn: "done"}, true},
		"it comes from another":  {healthy, traces{turn: "fetching"}, traces{turn: "done"}, false},
		"it was entered earlier": {trip.Point{Enters: "done"}, traces{turn: "done"}, traces{turn: "done"}, false},
		"it lasts":               {trip.Point{Turn: "done"}, traces{turn: "done"}, traces{turn: "done"}, true},
		"a step applies":         {trip.Point{Applies: "rollout"}, applies(1), applies(2), true},
		"its count starts anew":  {trip.Point{Applies: "rollout"}, applies(2), applies(0), false},
	} {
		if got := happened(c.point, c.before, c.now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
