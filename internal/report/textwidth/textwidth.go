// Package textwidth measures, clips and wraps text by the columns that it takes in a terminal.
package textwidth

import (
	"strings"

	"golang.org/x/text/width"
)

// Wrap breaks text at spaces, and within a word only if no line could hold it.
func Wrap(text string, limit int) []string {
	var lines []string
	for source := range strings.Lines(text) {
		line := ""
		for word := range strings.FieldsSeq(source) {
			if line != "" && Cells(line)+1+Cells(word) <= limit {
				line += " " + word
				continue
			}
			if line != "" {
				lines = append(lines, line)
			}
			for line = word; Cells(line) > limit; {
				head := Clip(line, limit)
				lines, line = append(lines, head), line[len(head):]
			}
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// Cells is how many columns text takes.
func Cells(text string) (n int) {
	for _, c := range text {
		n++
		if kind := width.LookupRune(c).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}

// Clip returns as much of text as fits.
func Clip(text string, limit int) string {
	for i, c := range text {
		if limit -= Cells(string(c)); limit < 0 {
			return text[:i]
		}
	}
	return text
}
