package spec

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// freeFormSection reads a section whose fields are not the spec's own.
func (r *reader) freeFormSection(v *yamldoc.Value) map[string]any {
	if !r.Want(v, yamldoc.Map, "a map of fields, written as YAML") {
		return nil
	}
	var section any
	if upstream, ok := upstreamSection(v.Parent.Key, v.Key); ok {
		section = r.upstream(v, upstream)
	} else {
		section = r.table(v)
	}
	fields, _ := section.(map[string]any)
	return fields
}

// table reads a part of containerd's configuration. TOML has no null, so an
// empty key is left out.
func (r *reader) table(v *yamldoc.Value) any {
	switch v.Kind {
	case yamldoc.Map:
		table := make(map[string]any, len(v.Children))
		for _, child := range v.Children {
			if content := r.table(child); content != nil {
				table[child.Key] = content
			}
		}
		return table
	case yamldoc.List:
		items := make([]any, len(v.Children))
		for i, child := range v.Children {
			if items[i] = r.table(child); items[i] == nil {
				r.Report(child, "an empty entry")
			}
		}
		return items
	}
	return r.Scalar(v)
}

func (r *reader) object(v *yamldoc.Value) Object {
	object, _ := r.Untyped(v, alwaysText).(Object)
	return object
}

// alwaysText knows the places in Kubernetes and Argo CD objects that hold
// strings and are often typed as numbers, such as a chart's version 1.10.
func alwaysText(v *yamldoc.Value) bool {
	if v.Parent == nil {
		return false
	}
	outer := v.Parent
	if outer.Kind == yamldoc.List {
		return outer.Key == "args" || outer.Key == "command"
	}
	ownKind := outer.Parent != nil && slices.Contains([]string{"ConfigMap", "Secret"}, outer.Parent.Get("kind").Text())
	inList := outer.Parent != nil && (outer.Parent.Key == "env" || outer.Parent.Key == "parameters")
	return slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector"}, outer.Key) ||
		slices.Contains([]string{"targetRevision", "project", "namespace"}, v.Key) ||
		outer.Key == "metadata" && v.Key == "name" ||
		outer.Key == "source" && v.Key == "path" ||
		ownKind && (outer.Key == "data" || outer.Key == "stringData") ||
		inList && v.Key == "value"
}

// asYAML returns v's text, or v written as YAML if it is a structure.
func (r *reader) asYAML(v *yamldoc.Value) string {
	if v.Empty() {
		return ""
	}
	if v.Kind == yamldoc.Scalar {
		return v.Text()
	}
	text, err := yaml.Marshal(r.Untyped(v, alwaysText))
	if err != nil {
		r.Report(v, "can't be written as YAML: %v", err)
	}
	return string(text)
}

// asDocuments is asYAML with each entry of a list as a document of its own.
func (r *reader) asDocuments(v *yamldoc.Value) string {
	if v.Kind != yamldoc.List {
		return r.asYAML(v)
	}
	documents := make([]string, len(v.Children))
	for i, item := range v.Children {
		documents[i] = r.asYAML(item)
	}
	return strings.Join(documents, "---\n")
}
