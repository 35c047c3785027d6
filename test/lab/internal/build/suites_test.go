package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const thisCheckout = "../../../.."

// With one library at another version, most of Kubernetes would be compiled a second time.
func TestSuitesRequireWhatTheDefaultKubernetesDoes(t *testing.T) {
	pinned, err := readPins(thisCheckout)
	if err != nil {
		t.Fatal(err)
	}
	goMod := func(module string) string {
		text, err := os.ReadFile(filepath.Join(thisCheckout, "test/lab/programs", module, "go.mod"))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	suites := goMod("suites")
	for line := range strings.Lines(goMod("kubernetes-" + pinned.number("kubernetes"))) {
		if !strings.HasPrefix(line, "module ") && !strings.Contains(suites, line) {
			t.Errorf("programs/suites/go.mod lacks %q", line)
		}
	}
}

func TestSuitesAreBuiltOnlyOnRequest(t *testing.T) {
	pinned, err := readPins(thisCheckout)
	if err != nil {
		t.Fatal(err)
	}
	b, version := &builder{pins: pinned}, pinned.number("kubernetes")
	for _, c := range []struct {
		setting, kubernetes string
		asked, refused      bool
	}{
		{"", version, false, false},
		{"on", version, true, false},
		{"off", version, false, true},
		{"on", "1.33.4", false, true},
	} {
		t.Setenv("LAB_SUITES", c.setting)
		if asked, err := b.suitesAsked(c.kubernetes); asked != c.asked || (err != nil) != c.refused {
			t.Errorf("LAB_SUITES=%s with Kubernetes %s: got %t, %v", c.setting, c.kubernetes, asked, err)
		}
	}
}
