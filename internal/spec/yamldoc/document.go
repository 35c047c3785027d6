package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read turns bytes into the tree of the one YAML document in them. It
// returns nil if there is no such tree, having reported why.
func (r *Reader) Read(data []byte) *Value {
	top := &Value{Line: 1, Column: 1}
	if len(data) > MaxSize {
		r.Report(top, "the spec is over the limit of 1 MiB; move large manifests to a URL")
		return nil
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		r.Report(top, "can't decode the text: %v; save it as UTF-8", err)
		return nil
	}
	documents, problem := parseYAML(text)
	switch {
	case problem != nil:
		r.problems = append(r.problems, *problem)
		return nil
	case len(documents) == 0:
		r.Report(top, "the spec is empty; it needs at least a name")
		return nil
	case len(documents) > 1:
		second := &Value{Line: documents[1].Line, Column: documents[1].Column}
		r.Report(second, "a second YAML document; a spec is one, and other objects go under manifests")
	}
	r.expand(documents[0], top, 0)
	if r.overLimit {
		return nil
	}
	return top
}

// parseYAML returns the root of each document that isn't empty.
func parseYAML(text []byte) ([]*yaml.Node, *Problem) {
	if problem := checkCharacters(text); problem != nil {
		return nil, problem
	}
	documents, err := decodeAll(text)
	if err != nil {
		return nil, syntaxProblem(text, err)
	}
	return documents, nil
}

func decodeAll(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 1 && document.Content[0].ShortTag() != nullTag:
			documents = append(documents, document.Content[0])
		}
	}
}

// checkCharacters runs before the YAML library, which gives no line for a bad
// character, and builds its whole tree before any limit can be applied.
func checkCharacters(text []byte) *Problem {
	line, column, marks := 1, 1, 0
	for len(text) > 0 {
		c, size := utf8.DecodeRune(text)
		text = text[size:]
		message := ""
		switch {
		case c == '\n':
			line, column = line+1, 0
		case c == utf8.RuneError && size == 1:
			message = "the text is not UTF-8; save it as UTF-8, or as UTF-16 with a byte-order mark"
		case unicode.IsControl(c) && c != '\t' && c != '\r':
			message = fmt.Sprintf("the control character %U is not allowed; save the file as plain UTF-8 text", c)
		case startsValue(c, text):
			if marks++; marks > maxValues {
				message = fmt.Sprintf("over the limit of %d values", maxValues)
			}
		}
		if message != "" {
			return &Problem{Line: line, Column: column, Message: message}
		}
		column++
	}
	return nil
}

// startsValue reports whether YAML could take c, followed by rest, as the start of a value.
func startsValue(c rune, rest []byte) bool {
	switch c {
	case ',', '[', '{':
		return true
	case '-', '?', ':':
		return len(rest) > 0 && rest[0] <= ' '
	}
	return false
}

// noBreakSpace matches one in a line's indentation, or after a key.
var noBreakSpace = regexp.MustCompile(`^[ -]*(?:[^#\s]+:)?\x{a0}`)

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// syntaxProblem places a syntax error. The library names the line where the
// enclosing block began, or none. To find the line at fault, this searches for
// the shortest start of the text that gives the same error.
func syntaxProblem(text []byte, err error) *Problem {
	const searchable = 64 << 10
	p := &Problem{Line: 1, Column: 1, Message: err.Error()}
	if m := yamlErrorPrefix.FindStringSubmatch(p.Message); m != nil {
		line, _ := strconv.Atoi(m[1]) // absent on the first line
		p.Line, p.Message = max(line, 1), p.Message[len(m[0]):]
	}
	if strings.Contains(p.Message, "exceeded max depth") {
		p.Message = fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)
		return p
	}
	lines := bytes.SplitAfter(text, []byte("\n"))
	if len(text) <= searchable {
		p.Line = 1 + sort.Search(len(lines)-1, func(i int) bool {
			_, again := decodeAll(bytes.Join(lines[:i+1], nil))
			return again != nil && again.Error() == err.Error()
		})
	}
	p.Line = min(p.Line, len(lines))
	line := lines[p.Line-1]
	indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
	p.Column, p.Message = len(indent)+1, "not valid YAML: "+p.Message
	switch tab := bytes.IndexByte(indent, '\t'); {
	case tab >= 0:
		p.Column, p.Message = tab+1, "a tab indents this line; YAML needs spaces"
	case bytes.HasPrefix(line, []byte("```")):
		p.Message = "this line is a Markdown fence, not YAML; remove it"
	default:
		// YAML takes a no-break space for text, and may fail only on a later line.
		if i := slices.IndexFunc(lines[:p.Line], noBreakSpace.Match); i >= 0 {
			p.Message += fmt.Sprintf("; line %d has a no-break space, where YAML needs a plain one", i+1)
		}
	}
	return p
}

// DocumentsIn returns v if it is a structure, else the YAML documents in its
// text. Those count against the limits, as other parsers will read them.
func (r *Reader) DocumentsIn(v *Value) []*Value {
	if v.Empty() || v.unreadable || r.overLimit {
		return nil
	}
	if v.Kind != Scalar {
		return []*Value{v}
	}
	nodes, problem := parseYAML([]byte(v.Text()))
	if problem != nil {
		r.Reject(v, "line %d of this text: %s", problem.Line, problem.Message)
		return nil
	}
	if len(nodes) == 0 {
		r.Reject(v, "holds nothing but comments")
	}
	documents := make([]*Value, len(nodes))
	for i, n := range nodes {
		relocate(n, v.node)
		documents[i] = &Value{Parent: v.Parent, Key: v.Key, index: v.index, Line: n.Line, Column: n.Column}
		r.expand(n, documents[i], 0)
	}
	if r.overLimit {
		return nil
	}
	return documents
}

// relocate turns places within an embedded text into places in the document. Only
// a literal block keeps its lines.
func relocate(n, text *yaml.Node) {
	if text.Style&yaml.LiteralStyle != 0 {
		n.Line += text.Line
	} else {
		n.Line, n.Column = text.Line, text.Column
	}
	for _, child := range n.Content {
		relocate(child, text)
	}
}
