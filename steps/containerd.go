package steps

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/undo"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/secret"
)

// containerRuntime configures and starts containerd, and is done when it answers over CRI.
func containerRuntime(e *Env) engine.Step {
	templates, templatesErr := containerd.Templates(e.Profile.NodeSettings)
	files := e.withSecrets(templates)
	return engine.Step{
		Name:       "containerd",
		Needs:      slices.Concat(e.untilJoined("modules"), e.onDisks(), []string{"binaries"}),
		Input:      engine.Hash(engine.HashOf(e.Profile.Containerd), e.Spec.Kubernetes.ImageSources()),
		MaxBackoff: 500 * time.Millisecond,
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			settings, err := e.InstalledContainerd(ctx, v)
			switch err = cmp.Or(err, templatesErr); {
			case err == nil:
				finding, err := settings.Check(ctx, v, files)
				kubelet.MarkNewDefaults(v, finding.Changes)
				dropIns, mirrors := e.containerdUndoable(ctx, v, files)
				finding, err = mirrors.Extend(v, finding, err)
				return dropIns.Extend(v, finding, err)
			case e.Adopted: // its owner may have set up a runtime that the agent doesn't support
				return engine.Finding{Warning: err.Error()}, nil
			}
			return engine.Finding{}, err
		},
	}
}

// containerdUndoable returns the files of containerd that may have replaced somebody else's.
// containerd reads drop-ins when it starts, and a registry's hosts.toml at every pull.
func (e *Env) containerdUndoable(ctx context.Context, v host.View, files *secret.Files) (dropIns, mirrors undo.Files) {
	dropIns, mirrors = e.undoable("containerd", nil), e.undoable(mirrorsRecord, nil)
	dropIns.Reader = containerd.Unit
	mirrors.Sibling, mirrors.Unmarked = filesRecord, false // the agent's hosts.toml has a header
	for _, t := range files.Templates {
		mirrors.Named = append(mirrors.Named, t.Path)
	}
	for _, f := range files.Resolve(ctx, v).Files {
		if containerd.IsDropIn(f.Path) {
			dropIns.Wanted = append(dropIns.Wanted, f)
		} else if path.Base(f.Path) == "hosts.toml" {
			mirrors.Wanted = append(mirrors.Wanted, f)
		}
	}
	return dropIns, mirrors
}
