package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const checkout = "../.."

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(path.Join(checkout, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// inProse returns the first group of each match in a page's prose, with its place.
func inProse(p Page, pattern string) (found []Block) {
	for _, at := range regexp.MustCompile(pattern).FindAllStringSubmatchIndex(p.Prose, -1) {
		place := fmt.Sprintf("%s:%d", p.Path, 1+strings.Count(p.Prose[:at[0]], "\n"))
		found = append(found, Block{Place: place, Text: p.Prose[at[2]:at[3]]})
	}
	return found
}

const link = `\]\(([^):]+)\)` // without a colon, so not a URL

var punctuation = regexp.MustCompile(`[^\w -]`)

// anchors names a page's headings as Git hosts do.
func anchors(p Page) (names []string) {
	for _, heading := range inProse(p, `(?m)^#+ (.*)`) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading.Text), ""), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	pages := Pages(t, checkout)
	headings := map[string][]string{}
	for _, p := range pages {
		headings[p.Path] = anchors(p)
	}
	for _, p := range pages {
		for _, l := range inProse(p, link) {
			file, anchor, _ := strings.Cut(l.Text, "#")
			target := p.Path
			if file != "" {
				target = path.Join(path.Dir(p.Path), file)
			}
			if _, err := fs.Stat(os.DirFS(checkout), target); err != nil {
				t.Errorf("%s: %v", l.Place, err)
			} else if anchor != "" && !slices.Contains(headings[target], anchor) {
				t.Errorf("%s: %s has no heading #%s", l.Place, target, anchor)
			}
		}
	}
}

func TestEveryPageIsInAnIndex(t *testing.T) {
	for _, p := range Pages(t, checkout) {
		index, name := "docs/README.md", path.Base(p.Path)
		switch {
		case path.Dir(p.Path) == "." || p.Path == index:
			continue
		case path.Dir(p.Path) != "docs":
			index, name = "CONTRIBUTING.md", p.Path
		}
		if !strings.Contains(read(t, index), "]("+name+")") {
			t.Errorf("%s doesn't list %s", index, p.Path)
		}
	}
}

// sources returns the text of the code and configuration, by path.
func sources(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, top := range []string{"agent", "steps", "imds", "kubeadm", "internal", "packaging", "cloud-init", "terraform", "examples", "test"} {
		err := fs.WalkDir(os.DirFS(checkout), top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == ".terraform" {
				return fs.SkipDir
			}
			if slices.Contains([]string{".go", ".yaml", ".tf", ".hcl", ".sh"}, path.Ext(name)) {
				texts[name] = read(t, name)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	named := regexp.MustCompile(`(?:"([^"\\]+)\\?" in |[^/\w])(docs/[\w/-]+\.md)`)
	for file, text := range sources(t) {
		for _, m := range named.FindAllStringSubmatch(text, -1) {
			heading, page := m[1], m[2]
			if content, err := os.ReadFile(path.Join(checkout, page)); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if heading != "" && !strings.Contains(string(content), "# "+heading+"\n") {
				t.Errorf("%s: %s has no heading %q", file, page, heading)
			}
		}
	}
}

func TestTestsThatPagesNameExist(t *testing.T) {
	var code strings.Builder
	for file, text := range sources(t) {
		if strings.HasSuffix(file, "_test.go") {
			code.WriteString(text)
		}
	}
	for _, p := range Pages(t, checkout) {
		for _, name := range inProse(p, "`(Test[A-Z]\\w+)`") {
			if !strings.Contains(code.String(), "func "+name.Text+"(") {
				t.Errorf("%s: there is no test %s", name.Place, name.Text)
			}
		}
	}
}
