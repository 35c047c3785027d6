package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const (
	// storeDir holds programs that were fetched ahead of their swap, in a directory for each.
	storeDir    = host.StateDir + "/programs"
	storeFormat = "v1"
)

// Fetch downloads and verifies all that Check would swap, whatever Permits says, and changes nothing
// outside the store. It first checks that the disk has room for the whole change.
func (s Set) Fetch(ctx context.Context, m *host.Machine) error {
	p, err := s.plan(ctx, m)
	if err != nil {
		return err
	}
	return s.fetch(ctx, m, p.replace, true)
}

// Kubeadm returns the path of the kubeadm that the node will have: after Fetch, that of the wanted
// version. It is "" if there is none.
func (s Set) Kubeadm(v host.View) string {
	wanted := artifact.Kubeadm(s.Wanted.Kubernetes)
	if s.Wanted.Kubernetes != "" && v.Exists(s.stored(wanted)) {
		return s.stored(wanted)
	}
	return wanted.Find(v)
}

// ClearStore removes all that was fetched ahead.
func ClearStore(m *host.Machine) error { return os.RemoveAll(m.Path(storeDir)) }

// stored returns a program's path in the store. A file there has been verified.
func (s Set) stored(p artifact.Program) string {
	dir := p.Name() + "-" + revision.Plain(p.ID.Version)
	if pin := s.Pins[p.ID.String()]; pin != "" {
		dir += fmt.Sprintf("-%.16s", pin)
	}
	return path.Join(storeDir, storeFormat, dir, p.Name())
}

// fetch puts programs in the store, all at once. One that fails doesn't stop the others.
func (s Set) fetch(ctx context.Context, m *host.Machine, all []replacement, checkRoom bool) error {
	lacking := slices.DeleteFunc(slices.Clone(all), func(r replacement) bool { return m.Exists(s.stored(r.Program)) })
	if checkRoom && len(lacking) > 0 {
		if err := enoughRoom(m, s.roomFor(m, all)); err != nil {
			return err
		}
	}
	errs := make([]error, len(lacking))
	var downloads sync.WaitGroup
	for i, r := range lacking {
		downloads.Go(func() { errs[i] = s.store(ctx, m, r.Program) })
	}
	downloads.Wait()
	return cmp.Or(errs...) // when the mirror is down, they all say the same
}

func (s Set) store(ctx context.Context, m *host.Machine, p artifact.Program) error {
	dir := path.Dir(s.stored(p))
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(m.Path(partial)), os.RemoveAll(m.Path(dir))); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(m.Path(partial)) }()
	p.Path = path.Join(partial, p.Name())
	if err := s.Install(ctx, m, p); err != nil {
		return err
	}
	// Nothing runs from a /var that is mounted noexec. The swap tries the program again where it goes.
	if err := try(ctx, m, p, p.Path); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return m.Rename(partial, dir)
}

// try runs a copy of a program, which must say that it has the program's version.
func try(ctx context.Context, v host.View, p artifact.Program, file string) error {
	const hint = "put the unchanged upstream release file for this architecture in the mirror, or choose another version"
	switch version, err := p.VersionAt(ctx, v, file); {
	case err != nil && ctx.Err() != nil:
		return err
	case err != nil:
		return fault.Fail("%s does not run on this machine: %w", p.ID, err).Hint(hint)
	case revision.Plain(version) != revision.Plain(p.ID.Version):
		return fault.Fail("%s says that it is %s", p.ID, version).Hint(hint)
	}
	return nil
}
