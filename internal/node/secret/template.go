// Package secret fills in the files of a node whose content comes from SSM.
package secret

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Template is a file whose content may depend on SSM parameters.
type Template struct {
	Path string
	Mode fs.FileMode
	// Parameters names them. A template with none is an ordinary file.
	Parameters []string
	// Render makes the content from their values. Its error must not quote them.
	Render func(values Values) ([]byte, error)
}

// Values are the values of SSM parameters, by name.
type Values map[string]string

// Of returns the value that t holds or names.
func (v Values) Of(t spec.Text) string {
	if t.SSM == "" {
		return t.Plain
	}
	return v[t.SSM]
}

// Parameters lists the SSM parameters that the texts name.
func Parameters(texts ...spec.Text) []string {
	var names []string
	for _, t := range texts {
		if t.SSM != "" {
			names = append(names, t.SSM)
		}
	}
	return names
}

// FromSpec returns the templates of a profile's files.
func FromSpec(files []spec.File) []Template {
	templates := make([]Template, len(files))
	for i, f := range files {
		templates[i] = Template{Path: f.Path, Mode: f.Mode, Parameters: Parameters(f.Content), Render: func(values Values) ([]byte, error) {
			return []byte(values.Of(f.Content)), nil
		}}
	}
	return templates
}

// Masked renders templates without SSM, for showing. A comment stands in for a secret file's content.
func Masked(templates []Template) ([]host.File, error) {
	files := make([]host.File, len(templates))
	for i, t := range templates {
		if len(t.Parameters) > 0 {
			files[i] = t.file(fmt.Appendf(nil, "# content hidden: it is made from %s in SSM\n", strings.Join(t.Parameters, " and ")))
			continue
		}
		data, err := t.Render(nil)
		if err != nil {
			return nil, err
		}
		files[i] = t.file(data)
	}
	return files, nil
}

func (t Template) file(data []byte) host.File {
	return host.File{Path: t.Path, Data: data, Mode: t.Mode, Secret: len(t.Parameters) > 0}
}
