package addon

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
)

// item is a rendered object that waits to be applied. It is held as JSON, because as maps it takes
// ten times the memory.
type item struct {
	entry
	body     []byte
	workload bool
	// empty says that it has no data or labels, so that applying it gives its manager no field.
	empty bool
	// keys are those of a ConfigMap or a Secret.
	keys []string

	// These are as in manifest.Object.
	ifAbsent   bool
	fromSSM    map[string]string
	trimValues bool
	random     string
}

func pack(o manifest.Object) (item, error) {
	body, err := o.MarshalJSON()
	if err != nil {
		return item{}, fmt.Errorf("%s: %w", o, err)
	}
	packed := item{
		body: body, workload: o.IsWorkload(), keys: dataKeys(o),
		empty:    len(dataKeys(o))+len(o.GetLabels()) == 0,
		ifAbsent: o.IfAbsent, fromSSM: o.FromSSM, trimValues: o.TrimValues, random: o.Random,
	}
	packed.Ref = Ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}
	packed.Rendered = manifest.Digest(body, o.FromSSM)
	if o.IsCRD() {
		packed.Serves = servedVersion(o)
	}
	return packed, nil
}

// servedVersion returns the first GROUP/VERSION in which a CRD's kind is served, or "".
func servedVersion(crd manifest.Object) string {
	_, group, _ := strings.Cut(crd.GetName(), ".")
	for _, version := range manifest.List(crd.Object, "spec", "versions") {
		if version["served"] == true {
			return fmt.Sprint(group, "/", version["name"])
		}
	}
	return ""
}

// dataKeys returns the keys that applying a ConfigMap or a Secret sets.
func dataKeys(o manifest.Object) []string {
	keys := slices.Collect(maps.Keys(o.FromSSM))
	for _, field := range []string{"data", "stringData", "binaryData"} {
		data, _ := o.Object[field].(manifest.Fields)
		keys = slices.AppendSeq(keys, maps.Keys(data))
	}
	if o.Random != "" {
		keys = append(keys, o.Random)
	}
	return keys
}
