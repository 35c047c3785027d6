package validate

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// Patches tries the patches of a valid spec on the add-ons' manifests. The error is a
// [*spec.Invalid] that names those which fail. A manifest that can't be had is no error, since nodes
// may reach hosts that this machine can't: unchecked then says which patches were not tried, and why.
func Patches(ctx context.Context, name string, text []byte, fetcher addon.Fetcher) (unchecked []string, err error) {
	_, err = spec.Parse(name, text, func(r *yamldoc.Reader, root *yamldoc.Value, c *spec.Cluster) {
		env := addon.Env{Spec: c, Fetcher: fetcher, Baked: func(string) string { return "" }, Endpoint: c.Kubernetes.Endpoint}
		if !c.Adopt {
			env.Endpoint = cmp.Or(env.Endpoint, "192.0.2.1:6443") // the steward uses the control plane's own address
		}
		for _, a := range []addon.Addon{calico.New(env), argocd.New(env)} {
			if err := tryPatches(ctx, r, a, root.Get(a.Name, "patches").Items()); err != nil {
				unchecked = append(unchecked, fmt.Sprintf("%s.patches were not checked: %v", a.Name, err))
			}
		}
	})
	return unchecked, err
}

// tryPatches reports a patch that fails, and returns any other error.
func tryPatches(ctx context.Context, r *yamldoc.Reader, a addon.Addon, patches []*yamldoc.Value) error {
	if len(patches) == 0 {
		return nil
	}
	_, _, err := a.Objects(ctx, "")
	if err == nil {
		return nil
	}
	for _, patch := range patches {
		if reason, ok := strings.CutPrefix(oneLine(err.Error()), patch.Path()+": "); ok {
			r.ReportTolerable(patch, "%s (tried on %s); correct the patch, or set %s.version if the cluster runs another", reason, a.Manifest(""), a.Name)
			return nil
		}
	}
	return err
}
