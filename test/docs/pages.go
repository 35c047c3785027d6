// Package docs reads the manual, for the tests that hold it to the code. The tests that run the
// manual's commands are in agent/. See docs/contributing/testing.md.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// Page is one Markdown file.
type Page struct {
	// Path is relative to the checkout.
	Path string
	Text string
	// Prose is Text with the lines of each block left empty, so that line numbers stay the same.
	Prose  string
	Blocks []Block
}

// Block is a fenced block of code.
type Block struct {
	// Place is PATH:LINE.
	Place           string
	Language, Title string
	// Text has no indentation from a list that the block is in.
	Text string
}

// Pages returns the pages at the top of a checkout and those under docs/.
func Pages(t *testing.T, checkout string) []Page {
	t.Helper()
	var pages []Page
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		names, err := fs.Glob(os.DirFS(checkout), pattern)
		if err != nil || len(names) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, name := range names {
			text, err := os.ReadFile(path.Join(checkout, name))
			if err != nil {
				t.Fatal(err)
			}
			pages = append(pages, parse(name, string(text)))
		}
	}
	return pages
}

var opening = regexp.MustCompile("^( *)```(\\w*)(?: title=\"(.*)\")?\n")

func parse(name, text string) Page {
	p := Page{Path: name, Text: text}
	var prose strings.Builder
	var open *Block
	indent, number := "", 0
	for line := range strings.Lines(text) {
		number++
		switch fence := opening.FindStringSubmatch(line); {
		case open != nil && fence != nil:
			p.Blocks, open = append(p.Blocks, *open), nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent)
		case fence != nil:
			open, indent = &Block{Place: fmt.Sprintf("%s:%d", name, number), Language: fence[2], Title: fence[3]}, fence[1]
		default:
			prose.WriteString(strings.TrimSuffix(line, "\n"))
		}
		prose.WriteString("\n")
	}
	p.Prose = prose.String()
	return p
}

var (
	comment   = regexp.MustCompile(`(^|\s)#.*`)
	separator = regexp.MustCompile(`&&|;| \| | > |\n`)
	prefix    = regexp.MustCompile(`^(\s+|sudo |[A-Z_]+=\S* )*`)
)

// Commands splits shell text into commands, and those into words. It leaves out sudo, and the
// variables before a command.
func Commands(text string) [][]string {
	var commands [][]string
	text = comment.ReplaceAllString(strings.ReplaceAll(text, "\\\n", " "), "")
	for _, command := range separator.Split(text, -1) {
		if words := strings.Fields(prefix.ReplaceAllString(command, "")); len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

// Session splits a console block into the command after its prompt, and that command's output.
func (b Block) Session() (command, output string) {
	command, output, _ = strings.Cut(b.Text, "\n")
	return strings.TrimPrefix(command, "$ "), output
}
