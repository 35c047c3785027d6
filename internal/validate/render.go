package validate

import (
	"strings"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node"
)

// render renders the profile for a sample instance, and returns the paths of the agent's own files.
func (p profile) render() []string {
	if !p.reader.Usable() {
		return nil
	}
	own := p.Profile
	own.Files = nil // they are text, which can't fail to render
	sample, err := node.Sample(p.cluster, own)
	var files []host.File
	if err == nil {
		files, err = sample.Files()
	}
	// The other rules give a better place. This one is for whatever they miss.
	if err != nil && p.reader.Err("") == nil {
		p.refuse(p.own, "a node can't render this profile: %s", describe(err))
	}
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}

// describe puts a renderer's error and its remedy on one line.
func describe(err error) string {
	text := err.Error()
	if remedy := fault.Remedy(err); remedy != "" {
		text += "; " + remedy
	}
	return oneLine(text)
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " ")
}
