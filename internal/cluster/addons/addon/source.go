package addon

import (
	"cmp"
	"context"
	"strings"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/pins"
)

// Source says where an add-on's makers publish its manifest.
type Source struct {
	// A mirror, or an image, holds the manifest as NAME/VERSION/FILE.
	Name, File string
	// URL is the directory that holds File upstream, with VERSION in place of the version.
	URL string
	// Version is the one that the spec asks for, or "".
	Version        string
	DefaultVersion string
}

// Manifest names the upstream manifest to use, given the version that the cluster has, or "". The
// image's version counts only for a first installation. Otherwise each control plane with another
// image would install its own.
func (a Addon) Manifest(installed string) artifact.Manifest {
	s := a.Source
	version := cmp.Or(s.Version, installed, a.Env.Baked(s.Name), s.DefaultVersion)
	id := artifact.ID{Name: s.Name, Version: version, File: s.File}
	return artifact.Manifest{
		ID:     id,
		URL:    strings.Replace(s.URL, "VERSION", version, 1) + "/" + s.File,
		Tested: pins.SHA256(id.String()),
	}
}

// Objects renders the add-on, given the version that the cluster has, or "". It also returns the
// version of the manifest that it used, if any.
func (a Addon) Objects(ctx context.Context, installed string) (objects []manifest.Object, version string, err error) {
	if a.Disabled != "" || a.Render == nil {
		return nil, "", nil
	}
	var upstream *manifest.Upstream
	if a.Source != nil {
		m := a.Manifest(installed)
		if upstream, err = a.fetch(ctx, m); err != nil {
			return nil, "", err
		}
		version = m.Version
	}
	objects, err = a.Render(ctx, upstream)
	return objects, version, err
}

func (a Addon) fetch(ctx context.Context, m artifact.Manifest) (*manifest.Upstream, error) {
	data, err := a.Env.Fetcher.Manifest(ctx, m)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(ctx, data)
	if err != nil && ctx.Err() == nil {
		err = fault.Fail("%s: %w", m, err).Hint("check that the mirror or the image holds upstream's file")
	}
	return &manifest.Upstream{Name: m.String(), Objects: objects}, err
}
