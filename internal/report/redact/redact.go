// Package redact makes text from other programs safe to store and to show.
//
// The agent keeps secrets out of its own messages. This is the second line of
// defence, for what kubeadm, the kubelet or a user's command may print.
package redact

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

type rule struct {
	pattern     *regexp.Regexp
	replacement string
}

// secretName matches the name of a field, flag or variable whose value is secret.
const secretName = `[\w.-]*(?:password|passwd|token|secret|(?:certificate|private|access|api|secret)[_.-]?key|key-data)`

// rules are compiled on first use, to keep every command's start quick.
var rules = sync.OnceValue(func() []rule {
	return []rule{
		// The END line is optional, since the text may have been truncated.
		{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]*PRIVATE KEY-----|[\w+/=\s\\-]*)`), Mask},
		// PEM in base64, as kubeconfigs hold it.
		{regexp.MustCompile(`LS0tLS1CRUdJTi[\w+/=]+`), Mask},
		{regexp.MustCompile(`\beyJ[\w-]{8,}\.[\w-]+\.[\w-]+`), Mask},
		// A bootstrap token's first half is its public ID.
		{regexp.MustCompile(`\b([a-z0-9]{6}\.)[a-z0-9]{16}\b`), "${1}" + Mask},
		{regexp.MustCompile(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`), Mask},
		{regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]+@`), "${1}" + Mask + "@"},
		{regexp.MustCompile(`(?i)(https?://)[^\s/:@]{20,}@`), "${1}" + Mask + "@"},
		{regexp.MustCompile(`(?i)(authorization"? ?[:=] ?\[?["']?(?:bearer|basic) )[^\s"']+`), "${1}" + Mask},
		{regexp.MustCompile(`(?i)(Using certificate key:\s+)[0-9a-f]{64}`), "${1}" + Mask},
		{regexp.MustCompile(`(?i)(--` + secretName + ` )[^\s-]\S*`), "${1}" + Mask},
		{regexp.MustCompile(`(?i)((?:` + secretName + `|(?:^|\s)auth|X-Amz-Signature)(?:=| = ))(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s&"']+)`), "${1}" + Mask},
		{regexp.MustCompile(`(?i)("` + secretName + `": ?")(?:[^"\\\n]|\\.)+`), "${1}" + Mask},
		// YAML, also in a diff. Only at the start of a line: elsewhere, "token: expired" is likely an error message.
		{regexp.MustCompile(`(?im)^([-+ \t]*` + secretName + `: +)\S.*$`), "${1}" + Mask},
	}
})

// Secrets masks whatever in text has the shape of a key, a token or a password.
func Secrets(text string) string {
	for _, r := range rules() {
		text = r.pattern.ReplaceAllString(text, r.replacement)
	}
	return text
}

// Controls replaces each character that could control a terminal or reorder a
// line. Newlines and tabs stay.
func Controls(text string) string {
	return strings.Map(func(c rune) rune {
		if c == '\n' || c == '\t' || unicode.IsGraphic(c) {
			return c
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
