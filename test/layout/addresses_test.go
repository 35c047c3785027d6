package layout

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// trackedFiles returns the text of each file that Git tracks, but this one, which has to spell what it forbids.
func trackedFiles(t *testing.T) map[string]string {
	names, err := exec.Command("git", "-C", checkout, "ls-files", "-z").Output()
	if err != nil || len(names) == 0 {
		t.Fatalf("git ls-files: %v", err)
	}
	files := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(names), "\x00"), "\x00") {
		text, err := os.ReadFile(path.Join(checkout, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	delete(files, "test/layout/addresses_test.go")
	return files
}

func TestNoFileNeedsAFolderBesideTheCheckout(t *testing.T) {
	beside := regexp.MustCompile(`\.\.(/|", ")shared\b|/work/(shared|main)\b`)
	for name, text := range trackedFiles(t) {
		if found := beside.FindString(text); found != "" {
			t.Errorf("%s mentions %s", name, found)
		}
	}
}

// nodeboot has no site, registry or public repository. Its Go module's name only looks like one, so
// a page may use that name only where it has Git send it to the reader's own repository.
func TestNodebootClaimsNoAddress(t *testing.T) {
	address := regexp.MustCompile(`://[\w.-]*nodeboot[\w.-]*\.(io|dev|org|net|sh)\b|://(\w+\.)?nodeboot\.com|\bgit\w+\.com[/:]nodeboot\b|(ghcr|quay|docker|terraform)\.io/nodeboot/`)
	moduleName := regexp.MustCompile(`("|(?m:^)module )github\.com/nodeboot/nodeboot\b`)
	for name, text := range trackedFiles(t) {
		if path.Ext(name) == ".go" || path.Base(name) == "go.mod" {
			text = moduleName.ReplaceAllString(text, "")
		}
		for paragraph := range strings.SplitSeq(text, "\n\n") {
			if !strings.Contains(paragraph, "nodeboot") || strings.Contains(paragraph, "insteadOf") {
				continue
			}
			if found := address.FindString(paragraph); found != "" {
				t.Errorf("%s names an address with %q in:\n%s", name, found, paragraph)
			}
		}
	}
}

// sites are other projects' own. Add one when you have seen its makers give it.
var sites = []string{
	"artifacts.k8s.io", "aws.github.io", "charts.external-secrets.io", "containerd.io", "dl.k8s.io", "docs.aws.amazon.com",
	"github.com", "kedacore.github.io", "kubernetes-sigs.github.io", "kubernetes.github.io", "kubernetes.io",
	"mamba.readthedocs.io", "raw.githubusercontent.com",
}

// forUsers reports whether a file is a page, or is shipped as it stands.
func forUsers(name string) bool {
	return !strings.HasPrefix(name, "test/") && !strings.Contains(name, "/testdata/") && path.Ext(name) != ".go"
}

func TestURLsAreKnownOrPlainlyExamples(t *testing.T) {
	url := regexp.MustCompile(`\b(?:https?|oci|ssh)://(?:[\w:]+@)?([a-z0-9-]+(?:\.[a-z0-9-]+)+)`)
	example := regexp.MustCompile(`(^|\.)(example\.com|example|test|internal|svc|amazonaws\.com)$`)
	for name, text := range trackedFiles(t) {
		for _, found := range url.FindAllStringSubmatch(text, -1) {
			if host := found[1]; forUsers(name) && net.ParseIP(host) == nil && !example.MatchString(host) && !slices.Contains(sites, host) {
				t.Errorf("%s names %s, which is neither a known site nor an example", name, found[0])
			}
		}
	}
}

func TestTerraformSourcesAreLocalOrHashiCorps(t *testing.T) {
	source := regexp.MustCompile(`(?m)^\s*source\s*=\s*"([^"]*)"`)
	known := regexp.MustCompile(`^(\.\.?/|\$\{path\.|(github\.com/)?hashicorp/)`)
	for name, text := range trackedFiles(t) {
		for _, found := range source.FindAllStringSubmatch(text, -1) {
			if forUsers(name) && !known.MatchString(found[1]) {
				t.Errorf("%s has the source %q", name, found[1])
			}
		}
	}
}
