package status

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/width"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// columns is the width of a Session Manager shell.
const columns = 80

// style is an SGR parameter.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

// page is text for a terminal. All that comes from the checkpoint must pass
// through paint or paragraph, which make it harmless.
type page struct {
	strings.Builder
	colour bool
}

func (p *page) paint(s style, text string) {
	text = strings.NewReplacer("\n", " ", "\t", " ").Replace(redact.Controls(text))
	if p.colour && s != plain {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	p.WriteString(text)
}

func (p *page) newline() { p.WriteByte('\n') }

// paragraph writes text after a label, wrapped to hang under its own start.
func (p *page) paragraph(s style, label, text string) {
	indent := strings.Repeat(" ", len(label))
	for _, line := range wrap(redact.Controls(text), columns-len(label)) {
		p.paint(faint, label)
		p.paint(s, line)
		p.newline()
		label = indent
	}
}

// wrap breaks text at spaces, and within a word only if no line could hold it.
func wrap(text string, limit int) []string {
	var lines []string
	for source := range strings.Lines(text) {
		line := ""
		for word := range strings.FieldsSeq(source) {
			if line != "" && cells(line)+1+cells(word) <= limit {
				line += " " + word
				continue
			}
			if line != "" {
				lines = append(lines, line)
			}
			for line = word; cells(line) > limit; {
				head := clip(line, limit)
				lines, line = append(lines, head), line[len(head):]
			}
		}
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// cells is how many columns text takes.
func cells(text string) (n int) {
	for _, c := range text {
		n++
		if kind := width.LookupRune(c).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}

// clip returns as much of text as fits.
func clip(text string, limit int) string {
	for i, c := range text {
		if limit -= cells(string(c)); limit < 0 {
			return text[:i]
		}
	}
	return text
}

// pad makes text exactly that wide.
func pad(text string, limit int) string {
	text = clip(redact.Controls(text), limit)
	return text + strings.Repeat(" ", limit-cells(text))
}

// span gives a duration in at most seven columns, to the precision that a person wants.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd", d/day)
}
