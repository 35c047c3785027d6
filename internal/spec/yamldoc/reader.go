// Package yamldoc reads a YAML document that a person wrote, and reports every
// problem in it with its line. It knows nothing about clusters.
//
// [Reader.Read] turns text into a tree of [Value]s that remember their places.
// [Reader.Decode] fills a struct from the tree, guided by its tags: yaml names a
// field, default gives its value when absent, enum lists what it may be, and
// required says that it must be given. The caller's own checks then walk the
// same tree, and call [Reader.Report].
//
// The YAML library's own decoder can't be used for this: it drops positions,
// and turns 1.10 into 1.1 before a string field sees it.
package yamldoc

import "reflect"

// The limits of a document. Nodes read the spec as root from a store that
// others can write, so no input may cost much time or memory.
const (
	// MaxSize is the most bytes of text.
	MaxSize = 1 << 20
	// maxDepth is the deepest nesting of maps and lists.
	maxDepth = 64
	// maxValues and maxExpanded bound what aliases can multiply a text into.
	maxValues   = 200_000
	maxExpanded = 8 << 20
)

// Reader reads one document and collects its problems. The zero value is ready to use.
type Reader struct {
	// Custom decodes the types that have a spelling of their own. It is given a
	// pointer to the target, and reports whether it knows the target's type.
	Custom func(v *Value, out any) bool

	problems []Problem
	// fields caches FieldsOf, since a document may hold hundreds of one struct.
	fields map[reflect.Type][]Field
	// values and expanded count towards maxValues and maxExpanded.
	values, expanded int
	// overLimit is set once a limit is passed. Reading then stops.
	overLimit bool
}
