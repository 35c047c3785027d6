// Package addons renders what goes into a new cluster: Calico, Argo CD, the seeds and the root
// Application.
//
// Rendering is a pure function of the spec and the upstream manifests, and never sees a secret's
// value. Package handover puts the result into a cluster.
package addons

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Source fetches verified manifests. artifact.Downloader is one.
type Source interface {
	Manifest(ctx context.Context, id artifact.ID) ([]byte, error)
	URL(ctx context.Context, address, sha256 string) ([]byte, error)
}

// CalicoManifest names Calico's manifest: of the spec's version, else of held, else the agent's pin.
func CalicoManifest(c *spec.Cluster, held string) artifact.ID {
	return artifact.Calico(cmp.Or(c.Calico.Version, held, spec.CalicoVersion))
}

// ArgoCDManifest names Argo CD's manifest, by the same rule.
func ArgoCDManifest(c *spec.Cluster, held string) artifact.ID {
	return artifact.ArgoCD(cmp.Or(c.ArgoCD.Version, held, spec.ArgoCDVersion), c.ArgoCD.Flavor == spec.Full)
}

// Manifests names the upstream manifests that a spec needs on a machine that holds image.
func Manifests(c *spec.Cluster, image artifact.Inventory) []artifact.ID {
	var ids []artifact.ID
	if c.CalicoEnabled() {
		ids = append(ids, CalicoManifest(c, image.Calico))
	}
	if c.ArgoCDEnabled() {
		ids = append(ids, ArgoCDManifest(c, image.ArgoCD))
	}
	return ids
}

// Images returns, sorted, the images that Calico and Argo CD run once rendered and patched.
func Images(ctx context.Context, c *spec.Cluster, image artifact.Inventory, source Source) ([]string, error) {
	objects, err := programs(ctx, c, image, source, "")
	if err != nil {
		return nil, err
	}
	var images []string
	for _, o := range objects {
		for _, container := range o.pod().containers() {
			images = append(images, text(container, "image"))
		}
	}
	slices.Sort(images)
	return slices.Compact(images), nil
}

// Render returns every add-on object as YAML, in the order of installation. A secret value is
// shown as the name of its parameter. The endpoint is the API server's host:port.
func Render(ctx context.Context, c *spec.Cluster, image artifact.Inventory, source Source, endpoint string) ([]byte, error) {
	objects, err := programs(ctx, c, image, source, endpoint)
	if err != nil {
		return nil, err
	}
	seeds, err := Seeds(ctx, c, source)
	if err != nil {
		return nil, err
	}
	return marshal(slices.Concat(objects, seeds, RootApp(c)))
}

// programs renders Calico and Argo CD, as far as they are enabled.
func programs(ctx context.Context, c *spec.Cluster, image artifact.Inventory, source Source, endpoint string) (objects []Object, err error) {
	if c.CalicoEnabled() {
		if objects, err = Calico(ctx, c, source, CalicoManifest(c, image.Calico), endpoint); err != nil {
			return nil, err
		}
	}
	if !c.ArgoCDEnabled() {
		return objects, nil
	}
	argo, err := ArgoCD(ctx, c, source, ArgoCDManifest(c, image.ArgoCD))
	return append(objects, argo...), err
}
