package addons

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
)

// manifest is an upstream manifest under edit. It notes each part that an edit looked for in vain,
// and gives the edit a blank to work on, so that all surprises are reported together.
type manifest struct {
	id        artifact.ID
	objects   []Object
	surprises []string
}

func load(ctx context.Context, source Source, id artifact.ID) (*manifest, error) {
	data, err := source.Manifest(ctx, id)
	if err != nil {
		return nil, err
	}
	objects, err := parse(data)
	if err != nil {
		return nil, fault.Fail("%s: %w", id, err).Hint("check that the mirror or the image holds upstream's file")
	}
	return &manifest{id: id, objects: objects}, nil
}

func (m *manifest) expect(holds bool, format string, args ...any) {
	if !holds {
		m.surprises = append(m.surprises, fmt.Sprintf(format, args...))
	}
}

func (m *manifest) object(kind, name string) Object {
	i := slices.IndexFunc(m.objects, func(o Object) bool { return o.GetKind() == kind && o.GetName() == name })
	m.expect(i >= 0, "it has no %s %s", kind, name)
	if i < 0 {
		return newObject("", kind, "", name)
	}
	return m.objects[i]
}

// container returns the container that is named after its workload.
func (m *manifest) container(workload Object) fields {
	found := named(workload.pod(), "containers", workload.GetName())
	m.expect(found != nil, "%s has no container %s", workload, workload.GetName())
	if found == nil {
		return fields{}
	}
	return found
}

// err reports the surprises, and names the versions that have none.
func (m *manifest) err(known string) error {
	if len(m.surprises) == 0 {
		return nil
	}
	return fault.Fail("the agent doesn't know the shape of %s: %s", m.id, strings.Join(m.surprises, "; ")).
		Hint("use %s, or a newer agent", known)
}
