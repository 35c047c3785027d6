package compat

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite "+currentSurface)

// A surface is all that users' programs may rely on, as sorted lines that each state one fact. The
// lines are worded so that a compatible change only adds lines. The exception is a line of the form
// "SUBJECT requires NAME": adding one breaks those who already use SUBJECT.
const (
	currentSurface  = "testdata/surface.txt"
	releasedSurface = "testdata/surface-abf42e0.txt" // never edited

	checkout = "../.."
)

func TestSurface(t *testing.T) {
	agent := buildAgent(t)
	surface := slices.Concat(
		commands(t, agent), exitCodes(t, agent), fleetJSON(t, agent), specFields(t, agent),
		statusJSON(), rolloutJSON(), metrics(), stepNames(t), tags(t), terraformModules(t),
	)
	slices.Sort(surface)
	surface = slices.Compact(surface)

	t.Run("is as recorded", func(t *testing.T) {
		if *update {
			if err := os.WriteFile(currentSurface, []byte(strings.Join(surface, "\n")+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(lines(read(t, currentSurface)), surface); diff != "" {
			t.Errorf("the surface has changed (-recorded +now):\n%s\nif that is intended, run: go test ./test/compat -update", diff)
		}
	})
	t.Run("keeps the release's", func(t *testing.T) {
		changelog := read(t, checkout+"/CHANGELOG.md")
		for _, line := range breaks(lines(read(t, releasedSurface)), surface) {
			if excuse := "<!-- breaks: " + line + " -->"; !strings.Contains(changelog, excuse) {
				t.Errorf("programs written for the release would break. Undo the change, or add an upgrade step to CHANGELOG.md and end it with:\n%s", excuse)
			}
		}
	})
}

// breaks returns the released lines that are gone, and the new requirements on released subjects.
func breaks(released, current []string) []string {
	var broken []string
	for _, line := range released {
		if !strings.Contains(line, " requires ") && !slices.Contains(current, line) {
			broken = append(broken, line)
		}
	}
	for _, line := range current {
		subject, _, isRequirement := strings.Cut(line, " requires ")
		aboutSubject := func(old string) bool { return strings.HasPrefix(old, subject+" ") }
		// What a field's new map form requires is nothing to a spec that gives the field as text.
		newForm := slices.Contains(current, subject+" takes object") && !slices.Contains(released, subject+" takes object")
		if isRequirement && !newForm && !slices.Contains(released, line) && slices.ContainsFunc(released, aboutSubject) {
			broken = append(broken, line)
		}
	}
	return broken
}

func TestWhatCountsAsABreak(t *testing.T) {
	released := []string{"spec .backup takes object", "spec .name takes string", "spec .backup requires bucket"}
	for name, c := range map[string]struct{ current, want []string }{
		"a new field":                     {append([]string{"spec .rollout takes object"}, released...), nil},
		"a new field's own requirement":   {append([]string{"spec .audit requires policy"}, released...), nil},
		"a requirement that is dropped":   {released[:2], nil},
		"a new form's own requirement":    {append([]string{"spec .name takes object", "spec .name requires ssm"}, released...), nil},
		"a field that is removed":         {released[1:], released[:1]},
		"a new requirement of an old one": {append([]string{"spec .backup requires key"}, released...), []string{"spec .backup requires key"}},
	} {
		if got := breaks(released, c.current); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }
