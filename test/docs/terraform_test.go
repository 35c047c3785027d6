package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	attribute = regexp.MustCompile(`(\w+) += |"[^"]*"|[{}]|#.*`)
	source    = regexp.MustCompile(`source += "\./nodeboot/(terraform[\w/-]*)"`)
	output    = regexp.MustCompile(`module\.cluster\.(\w+)`)
)

// attributes returns the path of each attribute in HCL, such as pools.worker.count.
func attributes(text string) (paths [][]string) {
	var open []string
	last := ""
	for _, m := range attribute.FindAllStringSubmatch(text, -1) {
		switch {
		case m[1] != "":
			last = m[1]
			paths = append(paths, append(slices.Clone(open), last))
		case m[0] == "{":
			open = append(open, last)
		case m[0] == "}":
			open = open[:len(open)-1]
		}
	}
	return paths
}

func TestTerraformSnippetsUseRealInputsAndOutputs(t *testing.T) {
	for _, p := range Pages(t, checkout) {
		for _, b := range p.Blocks {
			if b.Language != "hcl" {
				continue
			}
			for _, m := range output.FindAllStringSubmatch(b.Text, -1) {
				if !slices.Contains(surface(t, "terraform output "), m[1]) {
					t.Errorf("%s: the module has no output %s", b.Place, m[1])
				}
			}
			for part := range strings.SplitSeq(b.Text, "\n}\n\n") {
				checkInputs(t, b.Place, part)
			}
		}
	}
}

// checkInputs takes a module block, or some of the main module's inputs by themselves.
func checkInputs(t *testing.T, place, text string) {
	if strings.HasPrefix(text, "resource ") {
		return
	}
	if strings.HasPrefix(text, "module ") {
		_, text, _ = strings.Cut(strings.TrimSuffix(text, "}\n"), "{")
	}
	module := "terraform"
	if m := source.FindStringSubmatch(text); m != nil {
		module, text = m[1], strings.Replace(text, m[0], "", 1)
	}
	for _, path := range attributes(text) {
		name := path[0]
		if name == "pools" && len(path) > 2 {
			name += "." + path[2]
		}
		if len(surface(t, module+" variable "+name+" takes ")) == 0 {
			t.Errorf("%s: %s has no input %s", place, module, name)
		}
	}
}
