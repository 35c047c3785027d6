package manifest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// patch is one YAML document of a spec.Patch, ready to apply.
type patch struct {
	// index is the place in the spec's list.
	index int
	// cost is the work of applying it to one object, besides reading that object.
	cost    int
	matches func(Object) bool
	// filter changes one object, or returns nothing to delete it.
	filter func([]*kyaml.RNode) ([]*kyaml.RNode, error)
}

// sized is an object with the length of its JSON, now and before any patch.
type sized struct {
	Object
	size, original int
}

// Patch applies patches as a kustomization does, except that one which matches nothing is an error.
// The field names the list in the spec, for messages.
func Patch(ctx context.Context, objects []Object, patches []spec.Patch, field string) ([]Object, error) {
	if len(patches) == 0 {
		return objects, nil
	}
	patched, index, err := applyPatches(ctx, objects, patches)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fault.Fail("%s[%d]: %w", field, index, err).Hint("`agent render FILE --addons` tries a spec's patches offline")
	}
	return patched, nil
}

// applyPatches returns, with an error, the index of the patch at fault.
func applyPatches(ctx context.Context, objects []Object, written []spec.Patch) ([]Object, int, error) {
	patches, index, err := compileAll(written)
	if err != nil {
		return nil, index, err
	}
	all := make([]sized, len(objects))
	for i, o := range objects {
		data, err := o.MarshalJSON()
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", o, err)
		}
		all[i] = sized{o, len(data), len(data)}
	}
	// The work is added up before any is done, so that a refusal is quick. It is added up again as
	// it is done, because a patch can make objects larger, or make them match a later patch.
	var expected, done work
	for _, p := range patches {
		if err := expected.add(p, all); err != nil {
			return nil, p.index, err
		}
	}
	for _, p := range patches {
		if err = done.add(p, all); err == nil {
			all, err = p.applyAll(ctx, all)
		}
		if err != nil {
			return nil, p.index, err
		}
	}
	patched := make([]Object, len(all))
	for i, o := range all {
		patched[i] = o.Object
	}
	return patched, 0, nil
}

// work counts towards maxWork.
type work int

func (w *work) add(p patch, objects []sized) error {
	for _, o := range objects {
		if p.matches(o.Object) {
			*w += work(p.cost + o.size)
		}
	}
	if *w > maxWork {
		return fmt.Errorf("the patches up to this one are over the limit of %d MiB of work; narrow their targets, or shorten them", maxWork>>20)
	}
	return nil
}

func (p patch) applyAll(ctx context.Context, objects []sized) ([]sized, error) {
	matched := false
	for i := range objects {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if o := &objects[i]; p.matches(o.Object) {
			matched = true
			if err := p.apply(o); err != nil {
				return nil, fmt.Errorf("%s: %w", o, err)
			}
		}
	}
	if !matched {
		return nil, errors.New("it matches no object of the manifest")
	}
	return slices.DeleteFunc(objects, func(o sized) bool { return o.Unstructured == nil }), nil
}

// apply leaves an object that the patch deletes without content.
func (p patch) apply(o *sized) error {
	node, err := kyaml.FromMap(o.Object.Object)
	if err != nil {
		return err
	}
	nodes, err := p.filter([]*kyaml.RNode{node})
	if err != nil {
		return err
	}
	if len(nodes) == 0 || nodes[0].IsNilOrEmpty() {
		o.Unstructured = nil
		return nil
	}
	data, err := nodes[0].MarshalJSON()
	if err != nil {
		return err
	}
	if len(data) > o.original+maxGrowth {
		return fmt.Errorf("the patches make it grow by more than the limit of %d KiB", maxGrowth>>10)
	}
	changed := &unstructured.Unstructured{}
	if err := changed.UnmarshalJSON(data); err != nil {
		return err
	}
	// What a patch adds must arrive even where the object exists.
	o.Unstructured, o.IfAbsent, o.size = changed, false, len(data)
	return nil
}

// compileAll applies the spec's limits again: a node runs on a stored spec that breaks them.
func compileAll(written []spec.Patch) ([]patch, int, error) {
	var patches []patch
	left := patchBudget()
	for i, w := range written {
		docs, err := documents([]byte(w.Patch))
		if err != nil {
			return nil, i, err
		}
		for _, doc := range docs {
			if len(patches) == spec.MaxPatches {
				return nil, i, fmt.Errorf("there are more than the limit of %d patches", spec.MaxPatches)
			}
			p, err := compile(doc, w.Target, left)
			if err != nil {
				return nil, i, err
			}
			p.index = i
			patches = append(patches, p)
		}
	}
	return patches, 0, nil
}

func compile(doc []byte, target *spec.Target, left *budget) (patch, error) {
	node, err := kyaml.Parse(string(doc))
	if err != nil {
		return patch{}, err
	}
	before := *left
	if err := left.charge(node.YNode()); err != nil {
		return patch{}, err
	}
	// kustomize merges a list or a map in time that grows with the square of its length. The divisor
	// turns that into about as many bytes as it reads in the same time.
	values := before.values - left.values
	p := patch{cost: before.bytes - left.bytes + values*values/8, filter: strategicMerge(node)}
	switch kind := node.YNode().Kind; {
	case kind == kyaml.SequenceNode && target == nil:
		return patch{}, errors.New("a JSON patch needs a target")
	case kind == kyaml.SequenceNode:
		operations, err := node.MarshalJSON()
		if err != nil {
			return patch{}, err
		}
		p.filter = patchjson6902.Filter{Patch: string(operations)}.Filter
	case kind != kyaml.MappingNode:
		return patch{}, errors.New("a patch is an object, or a list of JSON patch operations")
	case target == nil:
		if target, err = ownTarget(node); err != nil {
			return patch{}, err
		}
	}
	if p.matches, err = matcher(*target); err != nil {
		return patch{}, fmt.Errorf("target: %w", err)
	}
	return p, nil
}

func strategicMerge(patch *kyaml.RNode) func([]*kyaml.RNode) ([]*kyaml.RNode, error) {
	return func(nodes []*kyaml.RNode) ([]*kyaml.RNode, error) {
		// The target picks the objects, and whatever name the patch carries must not rename them.
		own := patch.Copy()
		own.SetApiVersion(nodes[0].GetApiVersion())
		own.SetKind(nodes[0].GetKind())
		if err := errors.Join(own.SetName(nodes[0].GetName()), own.SetNamespace(nodes[0].GetNamespace())); err != nil {
			return nil, err
		}
		return patchstrategicmerge.Filter{Patch: own}.Filter(nodes)
	}
}

// ownTarget selects the object that a strategic merge patch names.
func ownTarget(patch *kyaml.RNode) (*spec.Target, error) {
	version, err := schema.ParseGroupVersion(patch.GetApiVersion())
	if err != nil || patch.GetKind() == "" || patch.GetName() == "" {
		return nil, errors.New("a patch with no target needs apiVersion, kind and metadata.name")
	}
	return &spec.Target{
		Group: regexp.QuoteMeta(version.Group), Kind: regexp.QuoteMeta(patch.GetKind()),
		Name: regexp.QuoteMeta(patch.GetName()), Namespace: regexp.QuoteMeta(patch.GetNamespace()),
	}, nil
}

func matcher(t spec.Target) (func(Object) bool, error) {
	var patterns [5]*regexp.Regexp
	for i, pattern := range []string{t.Group, t.Version, t.Kind, t.Name, t.Namespace} {
		if pattern == "" {
			continue
		}
		var err error
		if patterns[i], err = regexp.Compile("^(?:" + pattern + ")$"); err != nil {
			return nil, err
		}
	}
	byLabel, err := labels.Parse(t.LabelSelector)
	if err != nil {
		return nil, err
	}
	byAnnotation, err := labels.Parse(t.AnnotationSelector)
	if err != nil {
		return nil, err
	}
	return func(o Object) bool {
		kind := o.GroupVersionKind()
		for i, value := range []string{kind.Group, kind.Version, kind.Kind, o.GetName(), o.GetNamespace()} {
			if patterns[i] != nil && !patterns[i].MatchString(value) {
				return false
			}
		}
		return byLabel.Matches(labels.Set(o.GetLabels())) && byAnnotation.Matches(labels.Set(o.GetAnnotations()))
	}, nil
}
