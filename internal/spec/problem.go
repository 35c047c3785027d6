package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxProblems keeps the report on a file that is no spec at all short.
const maxProblems = 100

// Problem is one thing wrong with a spec. Its text is safe for a terminal.
type Problem struct {
	Line, Column int
	// Path is the field, such as profiles.api.taints[0], or empty.
	Path    string
	Message string
}

// Invalid is the error for a bad spec.
type Invalid struct {
	Name     string
	Problems []Problem
}

// Error gives one problem a line, in the form that editors jump to.
func (e *Invalid) Error() string {
	lines := make([]string, 0, len(e.Problems)+1)
	for _, p := range e.Problems {
		if p.Path != "" {
			p.Path += ": "
		}
		lines = append(lines, fmt.Sprintf("%s:%d:%d: %s%s", e.Name, p.Line, p.Column, p.Path, p.Message))
	}
	if len(e.Problems) >= maxProblems {
		lines = append(lines, fmt.Sprintf("%s: stopped after %d problems", e.Name, maxProblems))
	}
	return strings.Join(lines, "\n")
}

func (r *reader) invalid(name string) *Invalid {
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return &Invalid{Name: name, Problems: r.problems}
}

// report notes a problem with v. A value has only its first problem reported,
// and none once a value around it could not be read: the rest would follow
// from that one.
func (r *reader) report(v *value, format string, args ...any) {
	if r.full() || v.reported {
		return
	}
	for outer := v; outer != nil; outer = outer.parent {
		if outer.unreadable {
			return
		}
	}
	v.reported = v.kind == scalar
	p := Problem{Line: v.line, Column: v.column, Path: v.path(), Message: fmt.Sprintf(format, args...)}
	// An anchor's mistake shows wherever it is used, and is mended in one place.
	if !slices.ContainsFunc(r.problems, func(q Problem) bool {
		return q.Line == p.Line && q.Column == p.Column && q.Message == p.Message
	}) {
		r.problems = append(r.problems, p)
	}
}

// reject reports v, and silences all that is said of it and its parts later.
func (r *reader) reject(v *value, format string, args ...any) {
	r.report(v, format, args...)
	v.unreadable = true
}

func (r *reader) full() bool { return len(r.problems) >= maxProblems }

// quote makes a user's text fit for a message.
func quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// oneOf lists choices as "a, b or c".
func oneOf(choices []string) string {
	if len(choices) < 2 {
		return strings.Join(choices, "")
	}
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
