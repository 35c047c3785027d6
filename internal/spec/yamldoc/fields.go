package yamldoc

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Field is a struct field, with the key that a document gives it.
type Field struct {
	reflect.StructField
	Key string
}

// FieldsOf lists the fields of t that the given tag names, those of embedded structs included.
func FieldsOf(t reflect.Type, tag string) []Field {
	var fields []Field
	for i := range t.NumField() {
		f := t.Field(i)
		switch key, _, _ := strings.Cut(f.Tag.Get(tag), ","); {
		case key == "" && f.Anonymous:
			for _, inner := range FieldsOf(f.Type, tag) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		case key != "" && key != "-":
			fields = append(fields, Field{f, key})
		}
	}
	return fields
}

func (r *Reader) fieldsOf(t reflect.Type, tag string) []Field {
	if r.fields == nil {
		r.fields = map[reflect.Type][]Field{}
	}
	if r.fields[t] == nil {
		r.fields[t] = FieldsOf(t, tag)
	}
	return r.fields[t]
}

func keysOf(fields []Field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	return keys
}

// CheckKeys reports each key of v that isn't one of those given.
func (r *Reader) CheckKeys(v *Value, keys ...string) {
	fields := make([]Field, len(keys))
	for i, key := range keys {
		fields[i].Key = key
	}
	r.unknownFields(v, fields, "")
}

// unknownFields reports v's keys that aren't fields, and returns the fields
// that they were probably meant to be.
func (r *Reader) unknownFields(v *Value, fields []Field, tag string) (meant []string) {
	for _, child := range v.Children {
		// As in Compose files, top-level x- sections are a place to keep anchors.
		if r.full() || v.Parent == nil && strings.HasPrefix(child.Key, "x-") ||
			slices.ContainsFunc(fields, func(f Field) bool { return f.Key == child.Key }) {
			continue
		}
		keys := keysOf(fields)
		advice := DidYouMean(child.Key, keys)
		meant = append(meant, Nearest(child.Key, keys))
		if section := r.sectionWith(child, fields, tag); section != "" {
			advice = " (it belongs under " + section + ")"
		} else if advice == "" && len(keys) <= 16 {
			advice = "; want " + OneOf(keys)
		}
		r.add(child, Problem{Message: "unknown field " + Quote(child.Key) + advice, Unknown: true})
		child.unreadable = true
	}
	return meant
}

// sectionWith returns the top-level section that has a field with v's key, if
// v was written at the top level by mistake. Otherwise it returns "".
func (r *Reader) sectionWith(v *Value, fields []Field, tag string) string {
	if v.Parent.Parent != nil {
		return ""
	}
	for _, f := range fields {
		if f.Type.Kind() == reflect.Struct && slices.Contains(keysOf(r.fieldsOf(f.Type, tag)), v.Key) {
			return f.Key
		}
	}
	return ""
}

// CheckChoice reports v unless got is one of the choices.
func (r *Reader) CheckChoice(v *Value, what, got string, choices []string) {
	if r.full() || slices.Contains(choices, got) {
		return
	}
	advice := cmp.Or(DidYouMean(got, choices), "; want "+OneOf(choices))
	r.add(v, Problem{Message: "unknown " + what + " " + Quote(got) + advice, Unknown: true})
}

// Require reports each of the values that is missing or empty.
func (r *Reader) Require(values ...*Value) {
	for _, v := range values {
		if v.Empty() {
			r.Report(v, "%s is required", v.Key)
		}
	}
}

// CheckUnique reports v if an earlier value in seen had the same identity.
func (r *Reader) CheckUnique(seen map[string]*Value, v *Value, identity, what string) {
	if first, ok := seen[identity]; ok && identity != "" {
		r.Report(v, "the same %s as on line %d", what, first.Line)
		return
	}
	seen[identity] = v
}
