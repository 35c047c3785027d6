package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// files writes the profile's own files.
func files(n *Node) engine.Step {
	return engine.Step{
		Name:  "files",
		Input: engine.Hash(fmt.Sprint(n.Profile.Files)),
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			// Two steps that own one file would undo each other for ever.
			own, _ := n.systemFiles() // each step reports its own trouble
			for _, f := range n.Profile.Files {
				if slices.ContainsFunc(own, func(o host.File) bool { return o.Path == f.Path }) {
					return engine.Finding{}, fault.Fail("files: the agent writes %s itself", f.Path).
						Hint("use the spec's own field for it, or a drop-in of another name")
				}
			}
			return engine.Found(host.Diff(v, n.userFiles()...))
		},
		Apply: func(_ context.Context, m *host.Machine) error { return m.Write(n.userFiles()...) },
	}
}

func (n *Node) userFiles() []host.File {
	var wanted []host.File
	for _, f := range n.Profile.Files {
		wanted = append(wanted, host.File{Path: f.Path, Data: []byte(f.Content), Mode: f.Mode})
	}
	return wanted
}
