package steps

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"strconv"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// A failure prints its seed, which -rapid.seed replays.
func TestAValueIsRefusedOrAddsNoLineToAnyFile(t *testing.T) {
	view := hosttest.New(t).View()
	settings := rapid.SampledFrom([]string{
		`labels: {a: "%s"}`, `taints: ["a=%s:NoSchedule"]`, `modules: ["%s"]`, `sysctls: {a.b: "%s"}`, `sysctls: {"a.%s": 1}`,
		`proxy: {http: "http://p/%s"}`, `proxy: {http: "http://p", noProxy: ["%s"]}`,
		`kubelet: {extraArgs: {v: "%s"}}`, `kubelet: {config: {kubeletCgroups: "%s"}}`,
		`containerd: {config: {root: "%s"}}`, `containerd: {mirrors: {r.io: ["http://m/%s"]}}`,
	})
	text := rapid.StringOfN(rapid.RuneFrom([]rune("zzz \"'\\%$#;=[]\n\r\x1b")), 1, 4, -1)
	rapid.Check(t, func(t *rapid.T) {
		setting, quoted := settings.Draw(t, "setting"), strconv.Quote(text.Draw(t, "text"))
		plain, ok := renderedLines(t, view, fmt.Sprintf(setting, "z"))
		if !ok {
			t.Fatal("the plain value is refused")
		}
		if got, ok := renderedLines(t, view, fmt.Sprintf(setting, quoted[1:len(quoted)-1])); ok && !maps.Equal(got, plain) {
			t.Fatalf("lines by file:\n got %v\nwant %v", got, plain)
		}
	})
}

// renderedLines counts what each file sets: its lines, or for TOML and YAML its keys.
func renderedLines(t *rapid.T, v host.View, setting string) (lines map[string]int, accepted bool) {
	cluster, err := spec.Parse("c.yaml", []byte("name: demo\ndefaults: {"+setting+"}"))
	if err != nil {
		return nil, false
	}
	profile, err := cluster.Profile("worker")
	if err != nil {
		t.Fatal(err)
	}
	n, err := Sample(v, cluster, profile)
	if err != nil {
		t.Fatal(err)
	}
	files, err := n.Files()
	if err != nil {
		t.Fatal(err)
	}
	lines = map[string]int{}
	for _, f := range files {
		var keys map[string]any
		switch path.Ext(f.Path) {
		case ".toml":
			err = toml.Unmarshal(f.Data, &keys)
		case ".yaml":
			err = yaml.Unmarshal(f.Data, &keys)
		default:
			lines[f.Path] = bytes.Count(f.Data, []byte("\n"))
		}
		if lines[f.Path] += len(keys); err != nil {
			t.Fatalf("%s: %v\n%s", f.Path, err, f.Data)
		}
	}
	return lines, true
}
