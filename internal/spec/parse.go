package spec

import (
	"fmt"
	"io"
	"os"
	"reflect"
)

// The limits of a spec. Nodes read it as root from a store that others can
// write, so no input may cost much time or memory.
const (
	// MaxSize is the most bytes of text, also after gunzip.
	MaxSize = 1 << 20
	// maxDepth is the deepest nesting of maps and lists.
	maxDepth = 64
	// maxValues and maxExpanded bound what aliases can multiply a text into.
	maxValues   = 200_000
	maxExpanded = 8 << 20
)

// Parse reads a spec and applies its defaults. The name stands for the text in
// messages. The error is an [*Invalid], which lists every problem.
func Parse(name string, data []byte) (*Cluster, error) {
	r := &reader{structs: map[reflect.Type][]field{}}
	c := &Cluster{}
	if root := r.document(data); root != nil {
		r.decode(root, reflect.ValueOf(c).Elem())
		r.checkCluster(root, c)
	}
	if len(r.problems) > 0 {
		return nil, r.invalid(name)
	}
	return c, nil
}

// ReadFile returns a file's text for [Parse], or standard input's for "-". It
// stops just past [MaxSize], which is enough for Parse to refuse it.
func ReadFile(name string) ([]byte, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("reading the spec: %w", err)
		}
		defer func() { _ = file.Close() }()
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the spec: %w", err)
	}
	return data, nil
}

// reader is the state of one Parse.
type reader struct {
	problems []Problem
	// structs remembers the fields of each type, which every profile asks for again.
	structs map[reflect.Type][]field
	// values and expanded are what has been spent of maxValues and maxExpanded.
	values, expanded int
	// overLimit stops the reading: whatever else were said would be noise.
	overLimit bool
	// inlineProjects are the AppProjects among the inline manifests.
	inlineProjects []string
}
