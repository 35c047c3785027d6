package diff

import (
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// value is one setting.
type value struct {
	// exact is compared, and shown is printed, unless the value is hidden.
	exact, shown string
	hidden       bool
	// order marks the entry of a list as a whole. exact then has its entries' names, one a line.
	order bool
}

// opaque is a text in which a secret may have no shape to know it by, such as a script or a private file.
type opaque string

// blank is a null, or an empty map or list, in free-form YAML. There it may turn something on or off.
type blank string

// flatten returns a section's settings by their paths.
func flatten[T any](section T) map[string]value {
	exact, _ := plain(reflect.ValueOf(section)).(map[string]any)
	values := map[string]value{}
	collect(values, "", exact, redact.Object(exact))
	return values
}

// plain turns a part of a spec back into free-form YAML. It returns nil for what is unset.
func plain(v reflect.Value) any {
	if text := blankIn(v); text != "" {
		return text
	}
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		if v.IsNil() {
			return nil
		}
		return plain(v.Elem())
	}
	switch x := v.Interface().(type) {
	case time.Duration:
		return x.String()
	case fs.FileMode:
		return fmt.Sprintf("%04o", uint32(x))
	case spec.Taint:
		return x.String()
	case spec.Argv:
		return opaque(fmt.Sprintf("%q", x))
	case spec.Text:
		if x.SSM != "" {
			return map[string]any{"ssm": x.SSM}
		}
		return x.Plain
	case spec.Project:
		if x.Object == nil {
			return map[string]any{"name": x.Name}
		}
		return map[string]any{"name": x.Name, "object": plain(reflect.ValueOf(x.Object))}
	case spec.RootApp:
		if x.Object != nil {
			return plain(reflect.ValueOf(x.Object))
		}
	}
	switch v.Kind() {
	case reflect.Struct:
		return plainFields(v)
	case reflect.Map:
		fields := map[string]any{}
		for key, field := range v.Seq2() {
			fields[key.String()] = plain(field)
		}
		return fields
	case reflect.Slice:
		var items []any
		for _, item := range v.Seq2() {
			items = append(items, plain(item))
		}
		return items
	case reflect.String:
		return v.String()
	}
	return v.Interface()
}

func blankIn(v reflect.Value) blank {
	if v.Kind() != reflect.Interface {
		return ""
	}
	switch inner := v.Elem(); {
	case v.IsNil():
		return "null"
	case inner.Kind() == reflect.Map && inner.Len() == 0:
		return "{}"
	case inner.Kind() == reflect.Slice && inner.Len() == 0:
		return "[]"
	}
	return ""
}

func plainFields(v reflect.Value) map[string]any {
	fields := map[string]any{}
	for _, f := range yamldoc.FieldsOf(v.Type(), "yaml") {
		field := v.FieldByIndex(f.Index)
		if field.IsZero() && f.Tag.Get("default") == "" {
			continue
		}
		if f.Key == "inline" || f.Key == "patch" {
			fields[f.Key] = opaque(field.String())
		} else {
			fields[f.Key] = plain(field)
		}
	}
	if file, ok := v.Interface().(spec.File); ok && file.Content.Plain != "" && (file.Private() || redact.HoldsSecret(file.Content.Plain)) {
		fields["content"] = opaque(file.Content.Plain)
	}
	return fields
}

// collect adds the settings below a path. masked has the shape of exact.
func collect(values map[string]value, path string, exact, masked any) {
	switch exact := exact.(type) {
	case nil:
	case opaque:
		values[path] = value{exact: string(exact), hidden: true}
	case map[string]any:
		maskedFields, _ := masked.(map[string]any)
		for key, field := range exact {
			collect(values, strings.TrimPrefix(path+"."+key, "."), field, maskedFields[key])
		}
	case []any:
		maskedItems, _ := masked.([]any)
		if len(exact) > 0 {
			collectList(values, path, exact, maskedItems)
		}
	default:
		values[path] = value{exact: fmt.Sprint(exact), shown: fmt.Sprint(masked)}
	}
}

func collectList(values map[string]value, path string, exact, masked []any) {
	if !slices.ContainsFunc(exact, func(item any) bool { _, isMap := item.(map[string]any); return isMap }) {
		words := make([]string, len(masked))
		for i, item := range masked {
			words[i] = fmt.Sprint(item)
		}
		values[path] = value{exact: fmt.Sprintf("%#v", exact), shown: "[" + strings.Join(words, ", ") + "]"}
		return
	}
	// An entry goes by its name, so that one which is added in the middle doesn't change all after it.
	var names []string
	for i, item := range exact {
		fields, _ := item.(map[string]any)
		maskedFields, _ := masked[i].(map[string]any)
		name := fmt.Sprint(i)
		for _, key := range []string{"name", "path", "url"} {
			if text, _ := fields[key].(string); text != "" && text == maskedFields[key] && !slices.Contains(names, text) {
				name = text
				if len(fields) > 1 {
					delete(fields, key)
				}
				break
			}
		}
		names = append(names, name)
		collect(values, path+"["+name+"]", item, masked[i])
	}
	values[path] = value{exact: strings.Join(names, "\n"), order: true}
}
