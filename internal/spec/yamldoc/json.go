package yamldoc

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
)

// DecodesItself reports whether t has a JSON form of its own, as durations and quantities do.
func DecodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// Typed checks v against t, a type with json tags, and returns the JSON value
// that t would decode. Unlike a decoded t, it holds only what the document
// sets, so it can be merged over defaults. It is nil if v is empty.
func (r *Reader) Typed(v *Value, t reflect.Type) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if v.unreadable || v.Empty() && (t.Kind() != reflect.String || v.node.ShortTag() == nullTag) {
		return nil
	}
	if DecodesItself(t) {
		return r.selfDecoding(v, t)
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return r.typedMap(v, t)
	case reflect.Slice:
		return r.typedList(v, t)
	case reflect.String:
		r.Want(v, Scalar, "text")
		return v.Text()
	case reflect.Bool:
		return r.boolean(v)
	case reflect.Float32, reflect.Float64:
		f, err := strconv.ParseFloat(v.Text(), 64)
		if err != nil || !json.Valid([]byte(strconv.FormatFloat(f, 'g', -1, 64))) {
			r.Reject(v, "want a number")
		}
		return f
	}
	n := r.integer(v)
	if zero := reflect.Zero(t); zero.CanInt() && t.OverflowInt(n) || zero.CanUint() && (n < 0 || t.OverflowUint(uint64(n))) {
		r.Report(v, "%d is out of range", n)
	}
	return n
}

func (r *Reader) typedMap(v *Value, t reflect.Type) any {
	if !r.Want(v, Map, "a map") {
		return nil
	}
	out := make(map[string]any, len(v.Children))
	set := func(child *Value, t reflect.Type) {
		if content := r.Typed(child, t); content != nil {
			out[child.Key] = content
		}
	}
	if t.Kind() == reflect.Map {
		for _, child := range v.Children {
			set(child, t.Elem())
		}
		return out
	}
	fields := r.fieldsOf(t, "json")
	r.unknownFields(v, fields, "json")
	for _, f := range fields {
		if child, ok := v.byKey[f.Key]; ok {
			set(child, f.Type)
		}
	}
	return out
}

func (r *Reader) typedList(v *Value, t reflect.Type) any {
	if v.Kind == Map {
		if t.Elem().Name() == "Arg" {
			r.Reject(v, "since v1beta4 this is a list: write - {name: FLAG, value: VALUE} for each flag, or run kubeadm config migrate")
		}
		r.Reject(v, "want a list, not a map")
		return nil
	}
	items := make([]any, len(v.Items()))
	for i, item := range v.Items() {
		if items[i] = r.Typed(item, t.Elem()); items[i] == nil {
			r.Report(item, "an empty entry")
		}
	}
	return items
}

// selfDecoding tries t's own decoder on v: first as YAML reads it, then as text.
func (r *Reader) selfDecoding(v *Value, t reflect.Type) any {
	var err error
	for _, candidate := range []any{r.Untyped(v, nil), v.Text()} {
		var encoded []byte
		if encoded, err = json.Marshal(candidate); err == nil {
			err = json.Unmarshal(encoded, reflect.New(t).Interface())
		}
		if err == nil {
			return candidate
		}
	}
	if strings.Contains(t.Name(), "Duration") {
		r.Reject(v, "want a duration with its unit, such as 90s, 5m or 24h, not %s", Quote(v.Text()))
	}
	r.Reject(v, "not a valid %s: %s", t.Name(), Quote(err.Error()))
	return nil
}

// Untyped returns v as JSON would hold it. A scalar keeps its text as typed
// where isText, which may be nil, says so.
func (r *Reader) Untyped(v *Value, isText func(*Value) bool) any {
	switch {
	case v.Kind == Map:
		object := make(map[string]any, len(v.Children))
		for _, child := range v.Children {
			object[child.Key] = r.Untyped(child, isText)
		}
		return object
	case v.Kind == List:
		items := make([]any, len(v.Children))
		for i, child := range v.Children {
			items[i] = r.Untyped(child, isText)
		}
		return items
	case !v.Empty() && isText != nil && isText(v):
		return v.Text()
	}
	return r.Scalar(v)
}
