package main

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/docs"
)

var update = flag.Bool("update", false, "rewrite the commands' output in the docs")

var (
	hasName      = regexp.MustCompile(`(?m)^name:`)
	isKubernetes = regexp.MustCompile(`(?m)^apiVersion: (v1|\w+\.\S+)$`)
)

// TestManual validates the manual's specs, and runs those of its commands that need no node and no
// AWS. See docs/contributing/testing.md.
func TestManual(t *testing.T) {
	checkout, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	minimal, err := os.ReadFile(filepath.Join(checkout, "examples/minimal.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	laptop(t)
	for _, page := range docs.Pages(t, checkout) {
		t.Run(page.Path, func(t *testing.T) {
			t.Chdir(t.TempDir())
			writeFile(t, "cluster.yaml", string(minimal))
			text := page.Text
			for _, b := range page.Blocks {
				switch b.Language {
				case "yaml":
					checkSpecBlock(t, b)
				case "sh":
					runOfflineCommands(t, b)
				case "console":
					if actual := replay(t, b); *update {
						text = replaceBlock(text, b.Text, actual)
					} else if actual != b.Text {
						t.Errorf("%s is out of date; run go test ./agent -run TestManual -update. It should be:\n%s", b.Place, actual)
					}
				}
			}
			if text != page.Text {
				writeFile(t, filepath.Join(checkout, page.Path), text)
			}
		})
	}
}

func writeFile(t *testing.T, name, text string) {
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// checkSpecBlock also saves the spec, for the commands that follow it.
func checkSpecBlock(t *testing.T, b docs.Block) {
	if isKubernetes.MatchString(b.Text) {
		return
	}
	if !hasName.MatchString(b.Text) {
		b.Text += "name: demo\n"
	}
	writeFile(t, cmp.Or(b.Title, "cluster.yaml"), b.Text)
	if out, code := runCommandLine(t, "validate", "cluster.yaml"); code != 0 {
		t.Errorf("%s: %s", b.Place, out)
	}
}

func isOffline(words []string) bool {
	return len(words) > 1 && words[0] == "agent" &&
		slices.Contains([]string{"validate", "render", "schema"}, words[1]) && !slices.Contains(words, "--addons")
}

func runOfflineCommands(t *testing.T, b docs.Block) {
	for _, words := range docs.Commands(b.Text) {
		if !isOffline(words) {
			continue
		}
		if out, code := runCommandLine(t, words[1:]...); code != 0 {
			t.Errorf("%s: %v: %s", b.Place, words, out)
		}
	}
}

// replay returns a console block with what its command prints now, if a test can know that.
func replay(t *testing.T, b docs.Block) string {
	command, output := b.Session()
	switch words := strings.Fields(command); {
	case isOffline(words):
		output, _ = runCommandLine(t, words[1:]...)
	case command == "agent status":
		output = sampleStatus(t)
	case command == "agent fleet demo":
		output = sampleFleet(t)
	}
	return "$ " + command + "\n" + output
}

// replaceBlock replaces a whole block, which may be indented as a part of a list.
func replaceBlock(page, from, to string) string {
	startOfText := regexp.MustCompile(`(?m)^.`)
	for _, indent := range []string{"", "  ", "   "} {
		fenced := func(text string) string { return "\n" + startOfText.ReplaceAllString(text+"```", indent+"$0") }
		page = strings.ReplaceAll(page, fenced(from), fenced(to))
	}
	return page
}
