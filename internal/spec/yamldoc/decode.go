package yamldoc

import (
	"io/fs"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Decode fills what out points to from v. It goes on after a problem, and keeps
// every entry of a list, so that a check can pair each entry with its place.
func (r *Reader) Decode(v *Value, out any) { r.decode(v, reflect.ValueOf(out).Elem()) }

// DecodeFields is Decode for a struct, without asking Custom about the struct itself.
func (r *Reader) DecodeFields(v *Value, out any) { r.decodeStruct(v, reflect.ValueOf(out).Elem()) }

func (r *Reader) decode(v *Value, out reflect.Value) {
	if v.unreadable || r.Custom != nil && r.Custom(v, out.Addr().Interface()) {
		return
	}
	switch out.Interface().(type) {
	case time.Duration:
		out.SetInt(int64(r.duration(v)))
		return
	case fs.FileMode:
		out.SetUint(uint64(r.fileMode(v)))
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		r.decode(v, out.Elem())
	case reflect.Struct:
		r.decodeStruct(v, out)
	case reflect.Map:
		if v.Empty() || !r.Want(v, Map, "a map of keys to values") {
			return
		}
		out.Set(reflect.MakeMapWithSize(out.Type(), len(v.Children)))
		for _, child := range v.Children {
			element := reflect.New(out.Type().Elem()).Elem()
			r.decode(child, element)
			out.SetMapIndex(reflect.ValueOf(child.Key), element)
		}
	case reflect.Slice:
		if v.Kind == Map {
			r.Reject(v, "want a list, not a map; start each entry with a dash")
			return
		}
		items := v.Items()
		out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
		for i, item := range items {
			if item.Kind == Scalar && item.Text() == "" {
				r.Reject(item, "an empty entry")
			}
			r.decode(item, out.Index(i))
		}
	case reflect.Bool:
		out.SetBool(r.boolean(v))
	case reflect.Int:
		out.SetInt(r.integer(v))
	default:
		r.Want(v, Scalar, "text")
		out.SetString(v.Text())
	}
}

func (r *Reader) decodeStruct(v *Value, out reflect.Value) {
	fields := r.fieldsOf(out.Type(), "yaml")
	if !v.Empty() && v.Kind != Map {
		r.Reject(v, "want a map with fields such as %s, not %s", OneOf(keysOf(fields[:min(len(fields), 3)])), v.describe())
		return
	}
	misspelt := r.unknownFields(v, fields, "yaml")
	for _, f := range fields {
		child, target := v.Get(f.Key), out.FieldByIndex(f.Index)
		if standard, ok := f.Tag.Lookup("default"); ok && child.Empty() {
			r.decode(&Value{Kind: Scalar, node: &yaml.Node{Kind: yaml.ScalarNode, Value: standard}}, target)
			continue
		}
		switch {
		case !child.Empty():
			r.decode(child, target)
			if enum := f.Tag.Get("enum"); enum != "" {
				r.CheckChoice(child, f.Key, child.Text(), strings.Split(enum, ","))
			}
		case f.Tag.Get("required") != "" && !slices.Contains(misspelt, f.Key):
			r.Report(child, "%s is required", f.Key)
		case target.Kind() == reflect.Struct:
			r.decode(child, target)
		}
	}
}

// Want reports whether v is of kind k, and rejects it if not.
func (r *Reader) Want(v *Value, k Kind, what string) bool {
	if v.Kind != k {
		r.Reject(v, "want %s, not %s", what, v.describe())
	}
	return v.Kind == k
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

func (r *Reader) boolean(v *Value) bool {
	b, ok := truth(v.Text())
	if r.Want(v, Scalar, "true or false") && !ok {
		r.Reject(v, "want true or false, not %s", Quote(v.Text()))
	}
	return b
}

func (r *Reader) integer(v *Value) int64 {
	n, err := strconv.ParseInt(v.Text(), 10, 64)
	if r.Want(v, Scalar, "a whole number") && err != nil {
		r.Reject(v, "want a whole number, not %s", Quote(v.Text()))
	}
	return n
}

func (r *Reader) duration(v *Value) time.Duration {
	d, err := time.ParseDuration(v.Text())
	if r.Want(v, Scalar, "a duration") && err != nil {
		r.Reject(v, "want a duration with its unit, such as 90s, 5m or 24h, not %s", Quote(v.Text()))
	}
	return d
}

// fileMode is always octal, so 644 and 0644 mean what they do to chmod.
func (r *Reader) fileMode(v *Value) fs.FileMode {
	mode, err := strconv.ParseUint(strings.TrimPrefix(v.Text(), "0o"), 8, 9)
	if r.Want(v, Scalar, "permissions in octal") && err != nil {
		r.Reject(v, "want permissions in octal from 0000 to 0777, not %s", Quote(v.Text()))
	}
	return fs.FileMode(mode)
}

// Scalar reads a value of no known type as kubectl would.
func (r *Reader) Scalar(v *Value) any {
	if v.Kind != Scalar || v.node.ShortTag() == nullTag {
		return nil
	}
	if b, ok := truth(v.Text()); ok && (v.node.Style == 0 || v.node.ShortTag() == "!!bool") {
		return b
	}
	switch v.node.ShortTag() {
	case "!!int":
		var n int64
		if err := v.node.Decode(&n); err != nil {
			r.Report(v, "%s doesn't fit a whole number; quote it if it is text", Quote(v.Text()))
		}
		return n
	case "!!float":
		var f float64
		if err := v.node.Decode(&f); err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
			r.Report(v, "%s is not a finite number; quote it if it is text", Quote(v.Text()))
			return 0.0
		}
		return f
	}
	return v.Text()
}
