package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// surface returns the lines that start with a prefix in test/compat's list of what users may rely
// on, without that prefix. test/compat keeps the list current.
func surface(t *testing.T, prefix string) (lines []string) {
	for line := range strings.Lines(read(t, "test/compat/testdata/surface.txt")) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), prefix); ok {
			lines = append(lines, rest)
		}
	}
	return lines
}

// usage has the flags of each command, such as "agent rollout status".
type usage map[string][]string

var flag = regexp.MustCompile(`--[a-z][a-z-]*`)

func (u usage) addAgent(t *testing.T) {
	u["agent"] = nil
	for _, line := range surface(t, "command ") {
		command, _, _ := strings.Cut(line, " -")
		u[command] = append(u[command], flag.FindString(line))
	}
}

// addLab reads the help of the lab, which is a module of its own.
func (u usage) addLab(t *testing.T) {
	sources(t) // the go command caches a test's result by the files that the test itself reads
	lab := filepath.Join(t.TempDir(), "lab")
	build := exec.CommandContext(t.Context(), "go", "-C", checkout+"/test/lab", "build", "-ldflags=-s -w", "-o", lab, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	var add func(words ...string)
	add = func(words ...string) {
		help, err := exec.CommandContext(t.Context(), lab, append([]string{"help"}, words...)...).Output()
		if err != nil {
			t.Fatalf("lab help %v: %v", words, err)
		}
		rest, flags, _ := strings.Cut(string(help), "\nFlags:\n")
		u[strings.Join(append([]string{"bin/lab"}, words...), " ")] = flag.FindAllString(flags, -1)
		_, children, _ := strings.Cut(rest, "\nAvailable Commands:\n")
		for line := range strings.Lines(strings.TrimSpace(children)) {
			add(append(slices.Clip(words), strings.Fields(line)[0])...)
		}
	}
	add()
}

func (u usage) addMake(t *testing.T) {
	u["make"] = nil
	for _, m := range regexp.MustCompile(`(?m)^([a-z0-9-]+):`).FindAllStringSubmatch(read(t, "Makefile"), -1) {
		u["make "+m[1]] = nil
	}
}

func (u usage) hasChildren(command string) bool {
	for other := range u {
		if strings.HasPrefix(other, command+" ") {
			return true
		}
	}
	return false
}

func (u usage) hasFlag(program, name string) bool {
	for command, flags := range u {
		if strings.HasPrefix(command, program) && slices.Contains(flags, name) {
			return true
		}
	}
	return false
}

// unknown returns the first command or flag in a command line that doesn't exist. It accepts the
// programs that it doesn't know, and placeholders in capitals.
func (u usage) unknown(words []string) string {
	command, words := words[0], words[1:]
	if _, known := u[command]; !known {
		return ""
	}
	for len(words) > 0 && u.hasChildren(command) && words[0][0] >= 'a' && words[0][0] <= 'z' {
		command, words = command+" "+words[0], words[1:]
		if _, known := u[command]; !known {
			return command
		}
	}
	own, inner, nested := strings.Cut(strings.Join(words, " ")+" ", "-- ")
	for _, name := range flag.FindAllString(own, -1) {
		if name != "--help" && !slices.Contains(u[command], name) {
			return command + " " + name
		}
	}
	if command == "bin/lab agent" {
		inner = "agent " + inner
	}
	if nested {
		return u.unknown(strings.Fields(inner))
	}
	return ""
}

// shellText returns all that a page offers to be typed.
func shellText(p Page) []Block {
	found := inProse(p, "`([^`]+)`")
	for _, b := range p.Blocks {
		if b.Language == "console" {
			b.Text, _ = b.Session()
		}
		if b.Language == "console" || b.Language == "sh" {
			found = append(found, b)
		}
	}
	return found
}

func TestCommandsAndFlagsExist(t *testing.T) {
	u := usage{}
	u.addAgent(t)
	u.addLab(t)
	u.addMake(t)
	for line, want := range map[string]string{
		"sudo agent rollout stop demo":                "agent rollout stop",
		"make build && agent fleet demo [--every D]":  "agent fleet --every",
		"bin/lab exec worker-1 -- agent status --all": "agent status --all",
		"bin/lab group ls --wide":                     "bin/lab group ls --wide",
		"LAB_IMAGES=images make show":                 "make show",
	} {
		if !slices.ContainsFunc(Commands(line), func(words []string) bool { return u.unknown(words) == want }) {
			t.Errorf("the check doesn't find %q in %q", want, line)
		}
	}
	for _, p := range Pages(t, checkout) {
		for _, b := range shellText(p) {
			for _, words := range Commands(b.Text) {
				if unknown := u.unknown(words); unknown != "" {
					t.Errorf("%s: there is no %s", b.Place, unknown)
				}
			}
		}
		// These pages also name flags by themselves, as in tables.
		if program, ok := map[string]string{"docs/commands.md": "agent", "docs/contributing/lab.md": "bin/lab"}[p.Path]; ok {
			for _, name := range inProse(p, "`(--[a-z-]+)") {
				if !u.hasFlag(program, name.Text) {
					t.Errorf("%s: no command of %s has %s", name.Place, program, name.Text)
				}
			}
		}
	}
}

func TestReferencePagesLeaveNothingOut(t *testing.T) {
	for _, c := range []struct{ page, prefix, name string }{
		{"docs/commands.md", "command ", `^agent( rollout)?( [a-z]+)?`},
		{"docs/commands.md", "metric ", `^\w+`},
		{"docs/terraform.md", "terraform variable ", `^\w+`},
		{"docs/terraform.md", "terraform variable pools.", `^\w+`},
		{"docs/terraform.md", "terraform output ", `^\w+`},
	} {
		text, lines := read(t, c.page), surface(t, c.prefix)
		if len(lines) == 0 {
			t.Errorf("test/compat lists no %s", c.prefix)
		}
		for _, line := range lines {
			if name := regexp.MustCompile(c.name).FindString(line); !strings.Contains(text, "`"+name) {
				t.Errorf("%s lacks the %s%s", c.page, c.prefix, name)
			}
		}
	}
}

// A block with no language, or one that is only indented, would escape these tests.
func TestBlocksNameTheirLanguage(t *testing.T) {
	for _, p := range Pages(t, checkout) {
		for _, b := range p.Blocks {
			if !slices.Contains([]string{"sh", "console", "yaml", "hcl", "go", "ini", "json", "text", "mermaid"}, b.Language) {
				t.Errorf("%s: unknown language %q", b.Place, b.Language)
			}
		}
		for _, b := range inProse(p, `\S\n\n( {4,}\S)`) {
			t.Errorf("%s: put the block that follows in a fence", b.Place)
		}
	}
}
