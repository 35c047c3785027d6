package spec

import (
	"regexp"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// The limits on one add-on's patches, which a control plane applies as root beside etcd.
const (
	// MaxPatches counts YAML documents.
	MaxPatches = 64
	// MaxPatchValues and MaxPatchBytes count keys and values, with aliases expanded.
	MaxPatchValues = 5000
	MaxPatchBytes  = 256 << 10
	// maxCopies limits the copy operations of JSON patches, each of which can double an object.
	maxCopies = 10
	// maxBroadPatches limits the patches that match every CRD. CRDs are most of a manifest's size.
	maxBroadPatches = 8
)

// patchCount is what counts towards those limits.
type patchCount struct{ patches, values, bytes, copies, broad int }

// checkPatch checks one YAML document of a patch.
func (r *reader) checkPatch(v *yamldoc.Value, targeted bool) {
	switch {
	case targeted:
	case v.Kind == yamldoc.List:
		r.Report(v, "a JSON patch needs a target")
	case v.Kind == yamldoc.Map && (v.Get("kind").Empty() || v.Get("metadata", "name").Empty()):
		r.Report(v, "a patch with no target must give the kind and metadata.name of its object")
	}
	r.checkPatchForm(v)
	r.checkPatchLimits(v, targeted && r.checkTarget(v.Parent.Get("target")))
}

// checkPatchForm checks that v is one of the two kinds of patch.
func (r *reader) checkPatchForm(v *yamldoc.Value) {
	if v.Kind != yamldoc.Map && v.Kind != yamldoc.List {
		r.Report(v, "want a strategic merge patch (a map) or a JSON patch (a list)")
		return
	}
	for _, operation := range v.Items() {
		r.Require(operation.Get("op"), operation.Get("path"))
		if op := operation.Get("op"); !op.Empty() {
			r.CheckChoice(op, "op", op.Text(), []string{"add", "remove", "replace", "move", "copy", "test"})
		}
	}
}

// checkTarget also reports whether the target matches every CRD.
func (r *reader) checkTarget(v *yamldoc.Value) (broad bool) {
	broad = true
	anyCRD := map[string]string{
		"group": "apiextensions.k8s.io", "version": "v1", "kind": "CustomResourceDefinition", "name": "any.example.com", "namespace": "",
	}
	for key, value := range anyCRD {
		at := v.Get(key)
		if at.Empty() {
			continue
		}
		matches, err := regexp.MatchString("^(?:"+at.Text()+")$", value)
		if err != nil {
			r.ReportTolerable(at, "%s is not a regular expression; for any text write .*", yamldoc.Quote(at.Text()))
		}
		broad = broad && matches
	}
	for _, at := range []*yamldoc.Value{v.Get("labelSelector"), v.Get("annotationSelector")} {
		selector, err := labels.Parse(at.Text())
		if err != nil {
			r.ReportTolerable(at, "%s is not a selector, such as app=web", yamldoc.Quote(at.Text()))
		}
		broad = broad && err == nil && selector.Matches(labels.Set{})
	}
	return broad
}

// checkPatchLimits reports each limit once, at the patch that passes it.
func (r *reader) checkPatchLimits(v *yamldoc.Value, broad bool) {
	addon := v
	for addon.Parent.Parent != nil {
		addon = addon.Parent
	}
	before := r.patches[addon.Key]
	after := before
	after.patches++
	after.add(v)
	if broad {
		after.broad++
	}
	for _, operation := range v.Children {
		if v.Kind == yamldoc.List && operation.Get("op").Text() == "copy" {
			after.copies++
		}
	}
	if r.patches == nil {
		r.patches = map[string]patchCount{}
	}
	r.patches[addon.Key] = after

	for _, limit := range []struct {
		before, after, most int
		what                string
	}{
		{before.patches, after.patches, MaxPatches, "patches; one patch can change many fields"},
		{before.values, after.values, MaxPatchValues, "keys and values in patches, with aliases expanded"},
		{before.bytes, after.bytes, MaxPatchBytes, "bytes in patches, with aliases expanded"},
		{before.copies, after.copies, maxCopies, "copy operations; use add"},
		{before.broad, after.broad, maxBroadPatches, "patches that match every CRD; give their targets a kind or a name"},
	} {
		if limit.before <= limit.most && limit.after > limit.most {
			r.ReportTolerable(v, "%s is over the limit of %d %s", addon.Key, limit.most, limit.what)
		}
	}
}

func (c *patchCount) add(v *yamldoc.Value) {
	c.values, c.bytes = c.values+1, c.bytes+len(v.Text())
	for _, child := range v.Children {
		if v.Kind == yamldoc.Map {
			c.values, c.bytes = c.values+1, c.bytes+len(child.Key)
		}
		c.add(child)
	}
}
