package rollout

import (
	"strings"

	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
)

// oneLine makes text that anybody may have written safe to print in a line of its own.
func oneLine(text string) string {
	return strings.Join(strings.Fields(redact.Controls(redact.Secrets(text))), " ")
}

// paragraph wraps text beside a label. It is empty if the text is.
func paragraph(label, text string) string {
	const width = 80
	var out strings.Builder
	for _, line := range textwidth.Wrap(text, width-len(label)) {
		out.WriteString(label + line + "\n")
		label = strings.Repeat(" ", len(label))
	}
	return out.String()
}
