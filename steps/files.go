package steps

import (
	"context"
	"slices"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/undo"
)

// files writes the profile's own files, some perhaps from SSM, and takes back those that it no longer has.
func files(e *Env) engine.Step {
	wanted := e.withSecrets(e.UserFiles())
	return engine.Step{
		Name:  "files",
		Input: engine.HashOf(e.Profile.Files),
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			// Two steps that own one file would undo each other for ever.
			own, _ := e.SystemFiles() // the step that owns a file reports why it can't be rendered
			for _, f := range e.Profile.Files {
				if slices.ContainsFunc(own, func(o host.File) bool { return o.Path == f.Path }) {
					return engine.Finding{}, fault.Fail("files: the agent writes %s itself", f.Path).
						Hint("use the spec's own field for it, or a drop-in of another name")
				}
			}
			finding, err := wanted.Check(ctx, v)
			return e.undoable("files", wanted.Resolve(ctx, v).Files).Extend(v, finding, err)
		},
	}
}

// undoable describes one step's share of the profile's files, so that they can be taken back.
func (e *Env) undoable(record undo.Record[undo.File], wanted []host.File) undo.Files {
	files := undo.Files{Record: record, Wanted: wanted, Adopted: e.Adopted}
	for _, f := range e.Profile.Files {
		files.Named = append(files.Named, f.Path)
	}
	return files
}
