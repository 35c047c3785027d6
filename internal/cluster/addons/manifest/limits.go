package manifest

import (
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// These limits need the manifest, so `agent validate` can't apply them. Package spec has the others.
const (
	// maxGrowth is how many bytes of JSON an add-on's patches may add to one object.
	maxGrowth = 512 << 10
	// maxWork bounds the sum, over each patch and each object that it matches, of the patch's cost and
	// the object's size. It is a few seconds of CPU time.
	maxWork = 8 << 20

	// maxAliasValues and maxAliasBytes bound what YAML aliases may add to a manifest.
	maxAliasValues = 200_000
	maxAliasBytes  = 8 << 20
)

// One JSON patch can double an object at each copy, before maxGrowth is checked. The library's own
// limit on that is a package variable, which kube-apiserver sets in the same way.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxGrowth }

// budget is how much more YAML may be read, with aliases expanded.
type budget struct {
	values, bytes int
	exceeded      error
}

func aliasBudget() *budget {
	return &budget{maxAliasValues, maxAliasBytes,
		fmt.Errorf("YAML aliases expand to more than the limit of %d values or %d MiB", maxAliasValues, maxAliasBytes>>20)}
}

func patchBudget() *budget {
	return &budget{spec.MaxPatchValues, spec.MaxPatchBytes,
		fmt.Errorf("the patches are over the limit of %d values or %d KiB", spec.MaxPatchValues, spec.MaxPatchBytes>>10)}
}

// charge counts all that is in a node. An alias that contains itself uses the budget up.
func (b *budget) charge(n *yaml.Node) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if b.values, b.bytes = b.values-1, b.bytes-len(n.Value); b.values < 0 || b.bytes < 0 {
		return b.exceeded
	}
	for _, child := range n.Content {
		if err := b.charge(child); err != nil {
			return err
		}
	}
	return nil
}

// anchor matches whatever could be a YAML anchor. Upstream's large CRDs have none, and so are
// parsed only once.
var anchor = regexp.MustCompile(`&[\w-]`)

// chargeAliases counts only what a document's aliases stand for.
func (b *budget) chargeAliases(doc []byte) error {
	if !anchor.Match(doc) {
		return nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(doc, &root); err != nil {
		return err
	}
	for nodes := []*yaml.Node{&root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if nodes[0].Kind == yaml.AliasNode {
			if err := b.charge(nodes[0]); err != nil {
				return err
			}
		}
	}
	return nil
}
