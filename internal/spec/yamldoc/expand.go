package yamldoc

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// expand fills v from n. The depth limit also stops an alias that contains itself.
func (r *Reader) expand(n *yaml.Node, v *Value, depth int) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if !r.count(n, v, depth) {
		return
	}
	standard := []string{"!!str", "!!int", "!!float", "!!bool", "!!map", "!!seq", "!!timestamp", nullTag}
	if n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standard, n.ShortTag()) {
		r.Reject(v, "the YAML tag %s means nothing here; write the value itself, in quotes if it starts with !", Quote(n.Tag))
		return
	}
	switch n.Kind {
	case yaml.SequenceNode:
		v.Kind = List
		for i, item := range n.Content {
			if r.overLimit {
				return
			}
			child := &Value{Parent: v, index: i, Line: item.Line, Column: item.Column}
			v.Children = append(v.Children, child)
			r.expand(item, child, depth+1)
		}
	case yaml.MappingNode:
		v.Kind, v.byKey = Map, make(map[string]*Value, len(n.Content)/2)
		r.expandEntries(n, v, depth)
	default:
		v.Kind, v.node = Scalar, n
	}
}

// expandEntries adds those of n's entries that v doesn't have. It adds n's own
// entries before those under <<, because YAML gives them precedence.
func (r *Reader) expandEntries(n *yaml.Node, v *Value, depth int) {
	var merged []*yaml.Node
	firstLine := make(map[string]int, len(n.Content)/2)
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, content := n.Content[i], n.Content[i+1]
		child := &Value{Parent: v, Line: key.Line, Column: key.Column}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		child.Key = key.Value
		if !r.count(key, child, depth) {
			return
		}
		switch first, repeated := firstLine[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.Reject(v, "a key here is a map or a list; if this is a {{ template }}, fill it in or quote it")
		case key.ShortTag() == mergeTag && content.Kind == yaml.SequenceNode:
			merged = append(merged, content.Content...)
		case key.ShortTag() == mergeTag:
			merged = append(merged, content)
		case repeated:
			r.Report(child, "duplicate key; it is first given on line %d", first)
		default:
			firstLine[key.Value] = child.Line
			if v.byKey[child.Key] == nil {
				v.byKey[child.Key] = child
				v.Children = append(v.Children, child)
				r.expand(content, child, depth+1)
			}
		}
	}
	for _, source := range merged {
		at := &Value{Parent: v, Key: "<<", Line: source.Line, Column: source.Column}
		if source.Kind == yaml.AliasNode {
			source = source.Alias
		}
		if !r.count(source, at, depth+1) {
			return
		}
		if source.Kind == yaml.MappingNode {
			r.expandEntries(source, v, depth+1)
		} else if source.ShortTag() != nullTag {
			r.Report(at, "only maps can be merged")
		}
	}
}

// count counts n against the limits, and reports whether they still hold.
func (r *Reader) count(n *yaml.Node, at *Value, depth int) bool {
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
	r.problems = append(r.problems, Problem{Line: at.Line, Column: at.Column, Message: message})
	return false
}
