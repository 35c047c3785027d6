package spec

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// field is a struct field as the document names it.
type field struct {
	reflect.StructField
	name string
}

// fieldsOf lists t's fields under the names in the given tag, with those of
// embedded structs among them.
func fieldsOf(t reflect.Type, tag string) []field {
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		switch name, _, _ := strings.Cut(f.Tag.Get(tag), ","); {
		case name == "" && f.Anonymous:
			for _, inner := range fieldsOf(f.Type, tag) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		case name != "" && name != "-":
			fields = append(fields, field{f, name})
		}
	}
	return fields
}

func (r *reader) fieldsOf(t reflect.Type, tag string) []field {
	if r.structs[t] == nil {
		r.structs[t] = fieldsOf(t, tag)
	}
	return r.structs[t]
}

func namesOf(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

// decode fills out from v. It goes on after a problem, and leaves a list as
// long as v's, so that the checks can pair each entry with its place.
func (r *reader) decode(v *value, out reflect.Value) {
	if v.unreadable || r.decodeForm(v, out.Addr().Interface()) {
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		r.decode(v, out.Elem())
	case reflect.Struct:
		r.decodeStruct(v, out)
	case reflect.Map:
		if v.empty() || !r.want(v, mapping, "a map of keys to values") {
			return
		}
		out.Set(reflect.MakeMapWithSize(out.Type(), len(v.children)))
		for _, child := range v.children {
			element := reflect.New(out.Type().Elem()).Elem()
			r.decode(child, element)
			out.SetMapIndex(reflect.ValueOf(child.key), element)
		}
	case reflect.Slice:
		if v.kind == mapping {
			r.reject(v, "want a list, not a map; start each entry with a dash")
			return
		}
		items := v.items()
		out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
		for i, item := range items {
			if item.kind == scalar && item.text() == "" {
				r.reject(item, "an empty entry")
			}
			r.decode(item, out.Index(i))
		}
	case reflect.Bool:
		out.SetBool(r.boolean(v))
	case reflect.Int:
		out.SetInt(r.integer(v))
	default:
		r.want(v, scalar, "text")
		out.SetString(v.text())
	}
}

func (r *reader) decodeStruct(v *value, out reflect.Value) {
	fields := r.fieldsOf(out.Type(), "yaml")
	if !v.empty() && v.kind != mapping {
		r.reject(v, "want a map with fields such as %s, not %s", oneOf(namesOf(fields[:min(len(fields), 3)])), v.describe())
		return
	}
	misspelt := r.unknownFields(v, fields)
	for _, f := range fields {
		child, target := v.get(f.name), out.FieldByIndex(f.Index)
		if standard, ok := f.Tag.Lookup("default"); ok && child.empty() {
			r.decode(&value{kind: scalar, node: &yaml.Node{Kind: yaml.ScalarNode, Value: standard}}, target)
			continue
		}
		switch {
		case !child.empty():
			r.decode(child, target)
			r.checkEnum(child, f)
		case f.Tag.Get("required") != "" && !slices.Contains(misspelt, f.name):
			r.report(child, "%s is required", f.name)
		case target.Kind() == reflect.Struct:
			r.decode(child, target)
		}
	}
}

// unknownFields reports v's keys that aren't fields, and returns the fields
// that they were probably meant to be.
func (r *reader) unknownFields(v *value, fields []field) (meant []string) {
	for _, child := range v.children {
		// As in Compose files, x- sections are a place to keep anchors.
		if r.full() || v.parent == nil && strings.HasPrefix(child.key, "x-") ||
			slices.ContainsFunc(fields, func(f field) bool { return f.name == child.key }) {
			continue
		}
		names := namesOf(fields)
		advice := didYouMean(child.key, names)
		meant = append(meant, nearest(child.key, names))
		if section := sectionOf(child.key); v.parent == nil && section != "" {
			advice = " (it belongs under " + section + ")"
		} else if advice == "" && len(names) <= 16 {
			advice = "; want " + oneOf(names)
		}
		r.reject(child, "unknown field %s%s", quote(child.key), advice)
	}
	return meant
}

// sectionOf names the top-level section that has such a field, or "".
func sectionOf(name string) string {
	for _, f := range fieldsOf(reflect.TypeFor[Cluster](), "yaml") {
		if f.Type.Kind() == reflect.Struct && slices.Contains(namesOf(fieldsOf(f.Type, "yaml")), name) {
			return f.name
		}
	}
	return ""
}

func (r *reader) checkEnum(v *value, f field) {
	if enum := f.Tag.Get("enum"); enum != "" {
		r.checkChoice(v, f.name, v.text(), strings.Split(enum, ","))
	}
}

func (r *reader) checkChoice(v *value, what, got string, choices []string) {
	if r.full() || slices.Contains(choices, got) {
		return
	}
	advice := didYouMean(got, choices)
	if advice == "" {
		advice = "; want " + oneOf(choices)
	}
	r.report(v, "unknown %s %s%s", what, quote(got), advice)
}

// want reports whether v is of kind k, and rejects it if not.
func (r *reader) want(v *value, k kind, what string) bool {
	if v.kind != k {
		r.reject(v, "want %s, not %s", what, v.describe())
	}
	return v.kind == k
}

// truth reads a boolean, also as YAML 1.1 and Ansible spell them.
func truth(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

func (r *reader) boolean(v *value) bool {
	b, ok := truth(v.text())
	if r.want(v, scalar, "true or false") && !ok {
		r.reject(v, "want true or false, not %s", quote(v.text()))
	}
	return b
}

func (r *reader) integer(v *value) int64 {
	n, err := strconv.ParseInt(v.text(), 10, 64)
	if r.want(v, scalar, "a whole number") && err != nil {
		r.reject(v, "want a whole number, not %s", quote(v.text()))
	}
	return n
}
