package spec

import (
	"encoding/json"
	"io/fs"
	"reflect"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// schema is the part of JSON Schema that describes a spec.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterns    map[string]*schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Additional  *schema            `json:"additionalProperties,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	// never is the schema that nothing fits.
	never bool
}

// MarshalJSON writes the schema that nothing fits as false, for which editors
// have their clearest message.
func (s *schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type plain schema
	return json.Marshal((*plain)(s))
}

// Schema returns a JSON Schema of the spec, for editors. It knows the fields
// and their types; only [Parse] knows every rule.
func Schema() ([]byte, error) {
	root := structSchema(reflect.TypeFor[Cluster](), "yaml", "")
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "nodeboot cluster spec"
	root.Type, root.Patterns = []string{"object"}, map[string]*schema{"^x-": {}}
	return json.MarshalIndent(root, "", "  ")
}

// ofType allows null besides, because any section may be left empty.
func ofType(types ...string) *schema { return &schema{Type: append(types, "null")} }

// textSchema allows what YAML takes for a number or a boolean, as the reader does.
func textSchema() *schema { return ofType("string", "number", "boolean") }

func anyOf(forms ...*schema) *schema { return &schema{AnyOf: forms} }

// schemaOf describes t, whose fields are named by the tag, at the given key.
func schemaOf(t reflect.Type, tag, key string) *schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if form := formSchema(t); form != nil {
		return form
	}
	if yamldoc.DecodesItself(t) {
		return textSchema()
	}
	switch t.Kind() {
	case reflect.Struct:
		return structSchema(t, tag, key)
	case reflect.Map:
		s := ofType("object")
		s.Additional = schemaOf(t.Elem(), tag, "")
		return s
	case reflect.Slice:
		s := ofType("array", "string")
		s.Items = schemaOf(t.Elem(), tag, "")
		return s
	case reflect.String:
		return textSchema()
	case reflect.Bool:
		return anyOf(ofType("boolean"), &schema{Enum: []string{"yes", "no", "on", "off", "true", "false"}})
	case reflect.Float32, reflect.Float64:
		return ofType("number")
	case reflect.Interface:
		return &schema{}
	}
	return ofType("integer")
}

func structSchema(t reflect.Type, tag, key string) *schema {
	s := ofType("object")
	s.Properties, s.Additional = map[string]*schema{}, &schema{never: true}
	for _, f := range yamldoc.FieldsOf(t, tag) {
		property := schemaOf(f.Type, tag, f.Key)
		if upstream, ok := upstreamSection(key, f.Key); ok {
			property = structSchema(upstream.Type, "json", "")
		}
		property.Description = f.Tag.Get("doc")
		if enum := f.Tag.Get("enum"); enum != "" {
			property.Type, property.Enum = nil, strings.Split(enum, ",")
		}
		if standard, ok := f.Tag.Lookup("default"); ok {
			if kind := f.Type.Kind(); kind != reflect.Bool && kind != reflect.Int {
				standard = `"` + standard + `"`
			}
			property.Default = json.RawMessage(standard)
		}
		if f.Tag.Get("required") != "" {
			s.Required = append(s.Required, f.Key)
		}
		s.Properties[f.Key] = property
	}
	return s
}

// formSchema describes the types that decodeForm reads, and is nil for others.
func formSchema(t reflect.Type) *schema {
	object := &schema{Type: []string{"object"}, Required: []string{"apiVersion", "kind"}}
	withYAML := func(key string) *schema {
		s := structSchema(t, "yaml", "")
		s.Properties[key].Type = []string{"string", "object", "array"}
		return anyOf(s, object)
	}
	switch t {
	case reflect.TypeFor[time.Duration](), reflect.TypeFor[fs.FileMode]():
		return textSchema()
	case reflect.TypeFor[Text]():
		return anyOf(textSchema(), structSchema(reflect.TypeFor[SecretRef](), "yaml", ""))
	case reflect.TypeFor[Taint](), reflect.TypeFor[Mirror]():
		return anyOf(ofType("string"), structSchema(t, "yaml", ""))
	case reflect.TypeFor[Argv]():
		return anyOf(textSchema(), &schema{Type: []string{"array"}, Items: textSchema()})
	case reflect.TypeFor[Project]():
		return anyOf(textSchema(), object)
	case reflect.TypeFor[RootApp]():
		return anyOf(structSchema(t, "yaml", ""), object)
	case reflect.TypeFor[Patch]():
		return withYAML("patch")
	case reflect.TypeFor[PodPatch]():
		return withYAML("patch").AnyOf[0]
	case reflect.TypeFor[Manifest]():
		return withYAML("inline")
	}
	return nil
}
