package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

type kind uint8

const (
	absent kind = iota
	scalar
	list
	mapping
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// value is a part of the document, with aliases and merge keys resolved. It
// knows its place, so that any check can name the line and the path.
type value struct {
	parent *value
	// key is its key in a mapping; index is its position in a list.
	key   string
	index int
	// line and column are those of its key, if it has one.
	line, column int

	// node is a scalar's text, and what YAML takes it for.
	node     *yaml.Node
	children []*value
	byKey    map[string]*value
	kind     kind

	reported, unreadable bool
}

// get returns the part of v with that key. One that isn't there has v's place.
func (v *value) get(keys ...string) *value {
	for _, key := range keys {
		child, ok := v.byKey[key]
		if !ok {
			child = &value{parent: v, key: key, line: v.line, column: v.column}
		}
		v = child
	}
	return v
}

// with returns a copy of v in which the part with that key, if any, is text.
func (v *value) with(key, text string) *value {
	part, ok := v.byKey[key]
	if !ok {
		return v
	}
	outer, inner := *v, *part
	inner.kind, inner.node = scalar, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	outer.byKey = maps.Clone(v.byKey)
	outer.byKey[key] = &inner
	return &outer
}

// items returns v's entries as a list. A lone scalar is a list of one.
func (v *value) items() []*value {
	switch {
	case v.kind == list:
		return v.children
	case v.kind == scalar && !v.empty():
		return []*value{v}
	}
	return nil
}

// text is a scalar as it was typed, whatever YAML would take it for.
func (v *value) text() string {
	if v.kind != scalar {
		return ""
	}
	return v.node.Value
}

// empty reports whether v is missing, or a key with nothing after it.
func (v *value) empty() bool {
	return v.kind == absent || v.kind == scalar && (v.node.Value == "" || v.node.ShortTag() == nullTag)
}

// describe names v's kind and never its text, which may be a misplaced secret.
func (v *value) describe() string {
	return [...]string{"nothing", "a single value", "a list", "a map"}[v.kind]
}

var plainKey = regexp.MustCompile(`^[\w./:*-]{1,80}$`)

func (v *value) path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.kind == list:
		return fmt.Sprintf("%s[%d]", v.parent.path(), v.index)
	}
	key := v.key
	if !plainKey.MatchString(key) {
		key = quote(key)
	}
	if outer := v.parent.path(); outer != "" {
		return outer + "." + key
	}
	return key
}

// expand fills v from n. The depth limit also ends an alias that holds itself.
func (r *reader) expand(n *yaml.Node, v *value, depth int) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !r.spend(n, v, depth) {
		return
	}
	standard := []string{"!!str", "!!int", "!!float", "!!bool", "!!map", "!!seq", "!!timestamp", nullTag}
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standard, n.ShortTag()) {
		r.reject(v, "the YAML tag %s means nothing here; write the value itself, in quotes if it starts with !", quote(n.Tag))
		return
	}
	switch n.Kind {
	case yaml.SequenceNode:
		v.kind = list
		for i, item := range n.Content {
			if r.overLimit {
				return
			}
			child := &value{parent: v, index: i, line: item.Line, column: item.Column}
			v.children = append(v.children, child)
			r.expand(item, child, depth+1)
		}
	case yaml.MappingNode:
		v.kind, v.byKey = mapping, make(map[string]*value, len(n.Content)/2)
		r.expandEntries(n, v, depth)
	default:
		v.kind, v.node = scalar, n
	}
}

// expandEntries adds those of n's entries that v doesn't have. Doing its own
// before those that it merges in gives them the precedence that YAML defines.
func (r *reader) expandEntries(n *yaml.Node, v *value, depth int) {
	var merged []*yaml.Node
	firstLine := make(map[string]int, len(n.Content)/2)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, content := n.Content[i], n.Content[i+1]
		child := &value{parent: v, line: key.Line, column: key.Column}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		child.key = key.Value
		if !r.spend(key, child, depth) {
			return
		}
		switch first, repeated := firstLine[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.reject(v, "a key here is a map or a list; if this is a {{ template }}, fill it in or quote it")
		case key.ShortTag() == mergeTag && content.Kind == yaml.SequenceNode:
			merged = append(merged, content.Content...)
		case key.ShortTag() == mergeTag:
			merged = append(merged, content)
		case repeated:
			r.report(child, "duplicate key; it is first given on line %d", first)
		default:
			firstLine[key.Value] = child.line
			if v.byKey[child.key] == nil {
				v.byKey[child.key] = child
				v.children = append(v.children, child)
				r.expand(content, child, depth+1)
			}
		}
	}
	for _, source := range merged {
		at := &value{parent: v, key: "<<", line: source.Line, column: source.Column}
		if source.Kind == yaml.AliasNode {
			source = source.Alias
		}
		if !r.spend(source, at, depth+1) {
			return
		}
		if source.Kind == yaml.MappingNode {
			r.expandEntries(source, v, depth+1)
		} else if source.ShortTag() != nullTag {
			r.report(at, "only maps can be merged")
		}
	}
}

// spend counts n against the limits, and reports whether they still hold.
func (r *reader) spend(n *yaml.Node, at *value, depth int) bool {
	r.values++
	r.expanded += len(n.Value)
	var message string
	switch {
	case r.overLimit:
		return false
	case depth > maxDepth:
		message = fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)
	case r.values > maxValues:
		message = fmt.Sprintf("over the limit of %d values, counting what aliases expand to", maxValues)
	case r.expanded > maxExpanded:
		message = fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxExpanded>>20)
	default:
		return true
	}
	r.overLimit = true
	r.problems = append(r.problems, Problem{Line: at.line, Column: at.column, Message: message})
	return false
}
