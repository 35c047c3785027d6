package addons

import (
	"errors"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// filter changes one object, or returns nothing to delete it.
type filter func([]*kyaml.RNode) ([]*kyaml.RNode, error)

// patchAll applies patches as a kustomization does, but that one which matches nothing is an error.
func patchAll(objects []Object, patches []spec.Patch, field string) ([]Object, error) {
	for i, p := range patches {
		var err error
		if objects, err = patch(objects, p); err != nil {
			return nil, fault.Fail("%s[%d]: %w", field, i, err).
				Hint("`agent render FILE --profile P --addons` tries a spec's patches offline")
		}
	}
	return objects, nil
}

func patch(objects []Object, p spec.Patch) ([]Object, error) {
	docs, err := documents([]byte(p.Patch))
	if err != nil {
		return nil, err
	}
	for _, doc := range docs {
		node, err := kyaml.Parse(string(doc))
		if err != nil {
			return nil, err
		}
		target, change := p.Target, strategicMerge(node)
		switch kind := node.YNode().Kind; {
		case kind == kyaml.SequenceNode && target == nil:
			return nil, errors.New("a JSON patch needs a target")
		case kind == kyaml.SequenceNode:
			operations, err := node.MarshalJSON()
			if err != nil {
				return nil, err
			}
			change = patchjson6902.Filter{Patch: string(operations)}.Filter
		case kind != kyaml.MappingNode:
			return nil, errors.New("a patch is an object, or a list of JSON patch operations")
		case target == nil:
			if target, err = ownTarget(node); err != nil {
				return nil, err
			}
		}
		if objects, err = changeMatching(objects, *target, change); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func strategicMerge(patch *kyaml.RNode) filter {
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

func changeMatching(objects []Object, target spec.Target, change filter) ([]Object, error) {
	var kept []Object
	matched := false
	for _, o := range objects {
		ok, err := matches(target, o)
		if err != nil {
			return nil, fmt.Errorf("target: %w", err)
		}
		if ok {
			matched = true
			changed, err := run(change, o)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", o, err)
			}
			// What a patch adds must arrive even where the object exists.
			o.Unstructured, o.IfAbsent = changed, false
		}
		if o.Unstructured != nil {
			kept = append(kept, o)
		}
	}
	if !matched {
		return nil, errors.New("it matches no object of the manifest")
	}
	return kept, nil
}

// run returns nil for an object that the change deletes.
func run(change filter, o Object) (*unstructured.Unstructured, error) {
	node, err := kyaml.FromMap(o.Object)
	if err != nil {
		return nil, err
	}
	nodes, err := change([]*kyaml.RNode{node})
	if err != nil || len(nodes) == 0 || nodes[0].IsNilOrEmpty() {
		return nil, err
	}
	data, err := nodes[0].MarshalJSON()
	if err != nil {
		return nil, err
	}
	changed := &unstructured.Unstructured{}
	return changed, changed.UnmarshalJSON(data)
}

func matches(t spec.Target, o Object) (bool, error) {
	kind := o.GroupVersionKind()
	for _, part := range []struct{ pattern, value string }{
		{t.Group, kind.Group}, {t.Version, kind.Version}, {t.Kind, kind.Kind}, {t.Name, o.GetName()}, {t.Namespace, o.GetNamespace()},
	} {
		if part.pattern == "" {
			continue
		}
		if ok, err := regexp.MatchString("^(?:"+part.pattern+")$", part.value); !ok {
			return false, err
		}
	}
	byLabel, err := labels.Parse(t.LabelSelector)
	if err != nil {
		return false, err
	}
	byAnnotation, err := labels.Parse(t.AnnotationSelector)
	if err != nil {
		return false, err
	}
	return byLabel.Matches(labels.Set(o.GetLabels())) && byAnnotation.Matches(labels.Set(o.GetAnnotations())), nil
}
