package yamldoc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// maxProblems keeps the report on a file of some other kind short.
const maxProblems = 100

// Problem is one thing wrong with a document. Its text is safe for a terminal.
type Problem struct {
	Line, Column int
	// Path is the field, such as profiles.api.taints[0], or empty.
	Path    string
	Message string
	// Unknown marks a field or a choice that this program doesn't have. It may
	// be misspelt, or come from a later release.
	Unknown bool
	// Tolerable marks a problem that leaves the decoded document usable.
	Tolerable bool
}

// Invalid is the error for a document with problems.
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

// Err returns an [*Invalid] with the problems so far in the document's order, or
// nil if there are none. The name stands for the document in messages.
func (r *Reader) Err(name string) error {
	if len(r.problems) == 0 {
		return nil
	}
	return &Invalid{Name: name, Problems: slices.SortedStableFunc(slices.Values(r.problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})}
}

// Usable reports whether every problem so far is tolerable.
func (r *Reader) Usable() bool { return r.intolerable() == 0 }

// Report notes a problem that makes the document unusable. Only a scalar's
// first problem is noted, and none within a value that was rejected, because
// the rest would only follow from that one.
func (r *Reader) Report(v *Value, format string, args ...any) {
	r.add(v, Problem{Message: fmt.Sprintf(format, args...)})
}

// ReportTolerable notes a problem that leaves the document usable.
func (r *Reader) ReportTolerable(v *Value, format string, args ...any) {
	r.add(v, Problem{Message: fmt.Sprintf(format, args...), Tolerable: true})
}

// Reject reports that v can't be read at all. Later problems with v and its parts are dropped.
func (r *Reader) Reject(v *Value, format string, args ...any) {
	r.Report(v, format, args...)
	v.unreadable = true
}

func (r *Reader) add(v *Value, p Problem) {
	// A tolerable problem must never hide one that isn't, so it doesn't mark v as reported, and full
	// doesn't count it.
	if v.reported || r.full() || p.Tolerable && len(r.problems) >= maxProblems {
		return
	}
	for outer := v; outer != nil; outer = outer.Parent {
		if outer.unreadable {
			return
		}
	}
	v.reported = v.Kind == Scalar && !p.Tolerable
	p.Line, p.Column, p.Path = v.Line, v.Column, v.Path()
	// A mistake under an anchor shows at each alias, but needs only one correction.
	if !slices.ContainsFunc(r.problems, func(q Problem) bool {
		return q.Line == p.Line && q.Column == p.Column && q.Message == p.Message
	}) {
		r.problems = append(r.problems, p)
	}
}

func (r *Reader) full() bool { return len(r.problems) >= maxProblems && r.intolerable() >= maxProblems }

func (r *Reader) intolerable() (n int) {
	for _, p := range r.problems {
		if !p.Tolerable {
			n++
		}
	}
	return n
}

// Quote shortens and escapes a user's text for a message. It masks secrets first, since half of one
// would not be recognised later.
func Quote(text string) string {
	const most = 80
	if text = redact.Secrets(text); len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// OneOf lists choices as "a, b or c".
func OneOf(choices []string) string {
	if len(choices) < 2 {
		return strings.Join(choices, "")
	}
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
