package validate_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/node"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

func specs(t *testing.T, pattern string) map[string]string {
	t.Helper()
	names, err := filepath.Glob(pattern)
	if err != nil || len(names) == 0 {
		t.Fatalf("no files %s: %v", pattern, err)
	}
	texts := map[string]string{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(name)] = string(data)
	}
	return texts
}

// In testdata/refuse-*.yaml, each line that must be refused ends with "# refused: " and a part of the message.
func TestEachMistakeIsRefusedOnItsOwnLine(t *testing.T) {
	for name, text := range specs(t, "testdata/refuse-*.yaml") {
		t.Run(name, func(t *testing.T) {
			_, err := validate.Spec(name, []byte(text))
			invalid, ok := errors.AsType[*spec.Invalid](err)
			if !ok {
				t.Fatalf("got %v", err)
			}
			messages := map[int][]string{}
			for _, p := range invalid.Problems {
				messages[p.Line] = append(messages[p.Line], p.Message)
			}
			for i, line := range strings.Split(text, "\n") {
				_, want, refused := strings.Cut(line, "# refused: ")
				if got := messages[i+1]; refused && (len(got) != 1 || !strings.Contains(got[0], want)) || !refused && len(got) > 0 {
					t.Errorf("line %d: %s\n got %q", i+1, strings.TrimSpace(line), got)
				}
			}
		})
	}
}

// The first release accepted all of them, so any may be in force.
func TestRefusedSpecsStillOpenWithWhatToMend(t *testing.T) {
	for name, text := range specs(t, "testdata/refuse-*.yaml") {
		got, violations, err := validate.Open(name, []byte(text))
		want, _, parseErr := spec.Open(name, []byte(text))
		if diff := cmp.Diff(want, got); diff != "" || violations == nil || err != nil || parseErr != nil {
			t.Errorf("%s: violations %v, errors %v and %v\n%s", name, violations, err, parseErr, diff)
		}
	}
}

// In testdata/accept-*.yaml, "# renders: " is followed by words that each profile's files must have.
func TestOrdinarySpecsAreAcceptedAndTakeEffect(t *testing.T) {
	all := specs(t, "testdata/accept-*.yaml")
	maps.Copy(all, specs(t, "../../examples/*.yaml"))
	for name, text := range all {
		t.Run(name, func(t *testing.T) {
			c, err := validate.Spec(name, []byte(text))
			if err != nil {
				t.Fatal(err)
			}
			for _, profile := range c.ProfileNames() {
				files, err := render(c, profile)
				if err != nil {
					t.Fatal(err)
				}
				for _, line := range regexp.MustCompile(`# renders: (.*)`).FindAllStringSubmatch(text, -1) {
					for word := range strings.FieldsSeq(line[1]) {
						if !strings.Contains(files, word) {
							t.Errorf("%s has no %s", profile, word)
						}
					}
				}
			}
		})
	}
}

func TestSpecsThatWouldTakeLongAreRefusedFirst(t *testing.T) {
	build := func(profiles, labels int) []byte {
		text := []byte("name: big\nprofiles:\n  control-plane:\n")
		for i := range profiles {
			text = fmt.Appendf(text, "  p%d: {role: worker}\n", i)
		}
		text = append(text, "defaults:\n  labels:\n"...)
		for i := range labels {
			text = fmt.Appendf(text, "    l%d: a\n", i)
		}
		return text
	}
	for want, text := range map[string][]byte{"limit of 1000 profiles": build(5000, 0), "limit of 1000000 values": build(500, 20_000)} {
		if _, err := validate.Spec("big.yaml", text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want the %s", err, want)
		}
	}
}

// A spec is drawn by keeping some of the parts of the test data, and giving some of them odd values.
func TestWhateverIsAcceptedRendersForEveryProfileAndContainerd(t *testing.T) {
	texts := specs(t, "testdata/*.yaml")
	names, accepted := slices.Sorted(maps.Keys(texts)), 0
	rapid.Check(t, func(t *rapid.T) {
		var tree map[string]any
		if err := yaml.Unmarshal([]byte(texts[rapid.SampledFrom(names).Draw(t, "file")]), &tree); err != nil {
			t.Fatal(err)
		}
		varied := vary(t, tree, rapid.IntRange(3, 9).Draw(t, "tenths kept"))
		varied.(map[string]any)["name"] = "drawn"
		text, err := yaml.Marshal(varied)
		if err != nil {
			t.Fatal(err)
		}
		c, err := validate.Spec("drawn.yaml", text)
		if err != nil {
			if _, ok := errors.AsType[*spec.Invalid](err); !ok || strings.ContainsAny(err.Error(), "\x1b\r") {
				t.Fatalf("a refusal with no place, or with a control character: %q", err)
			}
			return
		}
		accepted++
		for _, name := range c.ProfileNames() {
			_, err := render(c, name)
			profile, _ := c.Profile(name)
			for _, version := range []string{"v1.7.32", "v2.0.7", "v2.2.1", "v2.3.7"} {
				_, serviceErr := containerd.Settings{Version: version, Pause: "pause", Containerd: profile.Containerd}.Service()
				err = errors.Join(err, serviceErr)
			}
			if err != nil {
				t.Fatalf("%s: %v, in\n%s", name, err, text)
			}
		}
	})
	t.Logf("%d drawn specs were valid", accepted)
	if accepted < 10 {
		t.Errorf("only %d drawn specs were valid, which shows too little", accepted)
	}
}

func vary(t *rapid.T, value any, tenthsKept int) any {
	keep := func() bool { return rapid.IntRange(0, 9).Draw(t, "keep") < tenthsKept }
	switch value := value.(type) {
	case map[string]any:
		varied := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key == "role" || key == "control-plane" || key == "path" || keep() {
				varied[key] = vary(t, value[key], tenthsKept)
			}
		}
		return varied
	case []any:
		var varied []any
		for _, item := range value {
			if keep() {
				varied = append(varied, vary(t, item, tenthsKept))
			}
		}
		return varied
	}
	if rapid.IntRange(0, 30).Draw(t, "odd") != 7 {
		return value
	}
	return rapid.SampledFrom([]any{"", nil, 0, -1, 2, 4, 1.5, false, "é", "a b", "a\x1b\r", `"\`, "*", "/", []any{}, map[string]any{}, "https://é.example/é"}).Draw(t, "value")
}

// render returns a profile's files, each after its path.
func render(c *spec.Cluster, name string) (text string, err error) {
	profile, profileErr := c.Profile(name)
	sample, sampleErr := node.Sample(c, profile)
	files, err := sample.Files()
	for _, f := range files {
		text += f.Path + "\n" + string(f.Data)
	}
	return text, errors.Join(profileErr, sampleErr, err)
}

func TestProblemsOfEveryKindAreListedAtOnce(t *testing.T) {
	_, err := validate.Spec("c.yaml", []byte(`name: demo
kubernetes: {serviceCIDR: none}
defaults:
  sysctls: {net.ipv4.ip_forward: 0}
  kubelet: {config: {clusterDNS: [10.96.0.10]}}
  files: [!Ref file, {path: relative}, {path: /etc/hosts}]
`))
	places := regexp.MustCompile(`(?m)^c.yaml:(\d+:\d+)`).FindAllString(fmt.Sprint(err), -1)
	if diff := cmp.Diff([]string{"c.yaml:2:14", "c.yaml:4:13", "c.yaml:6:11", "c.yaml:6:23", "c.yaml:6:41"}, places); diff != "" {
		t.Error(diff, err)
	}
}
