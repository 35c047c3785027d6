package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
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

// page is text for a terminal. All that comes from the checkpoint must pass through paint or
// paragraph, which neutralise control characters.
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
	for _, line := range textwidth.Wrap(redact.Controls(text), columns-len(label)) {
		p.paint(faint, label)
		p.paint(s, line)
		p.newline()
		label = indent
	}
}

// pad makes text exactly that wide.
func pad(text string, limit int) string {
	text = textwidth.Clip(redact.Controls(text), limit)
	return text + strings.Repeat(" ", limit-textwidth.Cells(text))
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
