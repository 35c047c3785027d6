package build

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// After `make pins`, this names the modules that have yet to follow.
func TestModulesRequireThePinnedVersions(t *testing.T) {
	b := testBuilder(t)
	for _, m := range append(b.modules(), kubernetesModule(b.pins.number("kubernetes")), runcModule(b.pins.number("runc"))) {
		text, err := os.ReadFile(filepath.Join(b.source(m), "go.mod"))
		check(t, err)
		for required, version := range m.requires {
			if words := " " + strings.Join(strings.Fields(string(text)), " ") + " "; !strings.Contains(words, " "+required+" "+version+" ") {
				t.Errorf("%s needs %s %s, which %s/go.mod doesn't have", m.name, required, version, b.source(m))
			}
		}
	}
}

func TestLabPinsItsOwnBuildsOfWhatTheTableHas(t *testing.T) {
	const rebuilt, same, unknown, manifest = "runc/v1/runc.amd64", "crictl/v1/crictl.tar.gz", "runc/v2/runc.amd64", "calico/v1/calico.yaml"
	var releases []release
	for _, name := range []string{rebuilt, same, unknown, manifest} {
		releases = append(releases, release{name: name, text: "ours"})
	}
	mirror, err := testBuilder(t).mirror(t.Context(), releases)
	check(t, err)
	ours, theirs := sum([]byte("ours")), sum([]byte("theirs"))
	table := pins{SHA256: map[string]string{rebuilt: theirs, same: ours, manifest: theirs, "runc/v1/runc.arm64": theirs}}
	if got, err := table.differing([]string{t.TempDir(), mirror}); err != nil || !maps.Equal(got, map[string]string{rebuilt: ours}) {
		t.Errorf("got %v, %v", got, err)
	}
}
