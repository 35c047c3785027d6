package validate

import (
	"context"
	"slices"
	"sort"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/seeds"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// checkSeeds renders the seeds that need no download, as the steward would.
func (c checker) checkSeeds() {
	if !c.reader.Usable() {
		return
	}
	// upTo renders the seeds with only the first n manifests.
	upTo := func(n int) error {
		cluster := *c.cluster
		cluster.Manifests = slices.DeleteFunc(slices.Clone(cluster.Manifests[:n]), func(m spec.Manifest) bool { return m.URL != "" })
		_, err := seeds.New(addon.Env{Spec: &cluster}).Render(context.Background(), nil)
		return err
	}
	all := c.root.Get("manifests").Items()
	if upTo(len(all)) == nil {
		return
	}
	// The place to name is the first manifest whose addition makes rendering fail.
	at, n := c.root.Get("secrets"), sort.Search(len(all), func(n int) bool { return upTo(n) != nil })
	if n > 0 {
		at = all[n-1]
	}
	c.refuse(at, "the steward can't apply this: %s", describe(upTo(n)))
}

// checkArgoCDInUse refuses objects for an Argo CD that the spec turns off, as the agent makes none
// of them. An adopted cluster's spec may hold them until Argo CD is enabled.
func (c checker) checkArgoCDInUse() {
	if c.cluster.ArgoCDEnabled() || c.cluster.ArgoCD.Enabled == nil {
		return
	}
	for _, field := range []string{"rootApp", "repositories", "projects"} {
		if v := c.root.Get("argocd", field); len(v.Children)+len(v.Items()) > 0 {
			c.refuse(v, "has no effect while Argo CD is not enabled; set argocd.enabled: true, or leave this out, which removes nothing from the cluster")
		}
	}
}
