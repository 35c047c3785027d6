package spec

import (
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// freeFormSection reads a section whose fields are not the spec's own.
func (r *reader) freeFormSection(v *value) map[string]any {
	if !r.want(v, mapping, "a map of fields, written as YAML") {
		return nil
	}
	var section any
	if upstream, ok := upstreamSection(v.parent.key, v.key); ok {
		section = r.upstream(v, upstream)
	} else {
		section = r.table(v)
	}
	fields, _ := section.(map[string]any)
	return fields
}

// table reads a part of containerd's configuration. TOML has no null, so an
// empty key is left out.
func (r *reader) table(v *value) any {
	switch v.kind {
	case mapping:
		table := make(map[string]any, len(v.children))
		for _, child := range v.children {
			if content := r.table(child); content != nil {
				table[child.key] = content
			}
		}
		return table
	case list:
		items := make([]any, len(v.children))
		for i, child := range v.children {
			if items[i] = r.table(child); items[i] == nil {
				r.report(child, "an empty entry")
			}
		}
		return items
	}
	return r.scalar(v)
}

func (r *reader) object(v *value) Object {
	object, _ := r.untyped(v).(Object)
	return object
}

// untyped reads a part of a Kubernetes object as JSON would hold it.
func (r *reader) untyped(v *value) any {
	switch {
	case v.kind == mapping:
		object := make(Object, len(v.children))
		for _, child := range v.children {
			object[child.key] = r.untyped(child)
		}
		return object
	case v.kind == list:
		items := make([]any, len(v.children))
		for i, child := range v.children {
			items[i] = r.untyped(child)
		}
		return items
	case !v.empty() && alwaysText(v):
		return v.text()
	}
	return r.scalar(v)
}

// alwaysText knows the places in Kubernetes and Argo CD objects that hold
// strings and are often typed as numbers, such as a chart's version 1.10.
func alwaysText(v *value) bool {
	if v.parent == nil {
		return false
	}
	outer := v.parent
	if outer.kind == list {
		return outer.key == "args" || outer.key == "command"
	}
	ownKind := outer.parent != nil && slices.Contains([]string{"ConfigMap", "Secret"}, outer.parent.get("kind").text())
	inList := outer.parent != nil && (outer.parent.key == "env" || outer.parent.key == "parameters")
	return slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector"}, outer.key) ||
		slices.Contains([]string{"targetRevision", "project", "namespace"}, v.key) ||
		outer.key == "metadata" && v.key == "name" ||
		outer.key == "source" && v.key == "path" ||
		ownKind && (outer.key == "data" || outer.key == "stringData") ||
		inList && v.key == "value"
}

// scalar reads a value of no known type as kubectl would.
func (r *reader) scalar(v *value) any {
	if v.kind != scalar || v.node.ShortTag() == nullTag {
		return nil
	}
	if b, ok := truth(v.text()); ok && (v.node.Style == 0 || v.node.ShortTag() == "!!bool") {
		return b
	}
	switch v.node.ShortTag() {
	case "!!int":
		var n int64
		if err := v.node.Decode(&n); err != nil {
			r.report(v, "%s doesn't fit a whole number; quote it if it is text", quote(v.text()))
		}
		return n
	case "!!float":
		var f float64
		if err := v.node.Decode(&f); err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
			r.report(v, "%s is not a finite number; quote it if it is text", quote(v.text()))
			return 0.0
		}
		return f
	}
	return v.text()
}

// asYAML returns v's text, or v written as YAML if it is a structure.
func (r *reader) asYAML(v *value) string {
	if v.empty() {
		return ""
	}
	if v.kind == scalar {
		return v.text()
	}
	text, err := yaml.Marshal(r.untyped(v))
	if err != nil {
		r.report(v, "can't be written as YAML: %v", err)
	}
	return string(text)
}

// asDocuments is asYAML with each entry of a list as a document of its own.
func (r *reader) asDocuments(v *value) string {
	if v.kind != list {
		return r.asYAML(v)
	}
	documents := make([]string, len(v.children))
	for i, item := range v.children {
		documents[i] = r.asYAML(item)
	}
	return strings.Join(documents, "---\n")
}

// documentsIn returns v if it is a structure, else the YAML documents in its
// text. Those count against the spec's limits, as other parsers will read them.
func (r *reader) documentsIn(v *value) []*value {
	if v.empty() || v.unreadable || r.overLimit {
		return nil
	}
	if v.kind != scalar {
		return []*value{v}
	}
	nodes, problem := parseYAML([]byte(v.text()))
	if problem != nil {
		r.reject(v, "line %d of this text: %s", problem.Line, problem.Message)
		return nil
	}
	if len(nodes) == 0 {
		r.reject(v, "holds nothing but comments")
	}
	documents := make([]*value, len(nodes))
	for i, n := range nodes {
		relocate(n, v.node)
		documents[i] = &value{parent: v.parent, key: v.key, index: v.index, line: n.Line, column: n.Column}
		r.expand(n, documents[i], 0)
	}
	if r.overLimit {
		return nil
	}
	return documents
}

// relocate turns places within an embedded text into places in the spec. Only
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
