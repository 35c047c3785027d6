package programs

import (
	"context"
	"errors"
	"os"
	"path"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// Files returns the paths that a swap can replace or create, under "kubeadm", "kubelet" and
// "containerd". Putting those back as they were, absent ones too, undoes it.
func Files(v host.View) map[string][]string {
	return map[string][]string{
		"kubeadm":           append(destinations(v, artifact.Kubectl("")), destinations(v, artifact.Kubeadm(""))...),
		revision.Kubelet:    destinations(v, artifact.Kubelet("")),
		revision.Containerd: append(destinations(v, artifact.Runc("")), destinations(v, artifact.Containerd())...),
	}
}

// destinations returns where a program's files go. The program itself is last, because its version is
// taken to mean that the others are in place.
func destinations(v host.View, p artifact.Program) []string {
	file := p.Destination(v)
	if p.Name() != "containerd" {
		return []string{file}
	}
	return []string{path.Join(path.Dir(file), "ctr"), path.Join(path.Dir(file), "containerd-shim-runc-v2"), file}
}

// swap puts a stored program in the place of the installed one. Each file is copied to the file system
// that it goes to, and then takes its place by one synced rename, which running processes don't notice.
func (s Set) swap(ctx context.Context, m *host.Machine, r replacement) error {
	store, staging := path.Dir(s.stored(r.Program)), path.Join(path.Dir(r.Destination(m)), ".nodeboot-"+r.Name())
	if err := os.RemoveAll(m.Path(staging)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(m.Path(staging)) }()
	var staged []string
	for _, file := range destinations(m, r.Program) {
		name := path.Base(file)
		if name != r.Name() && !m.Exists(path.Join(store, name)) {
			continue
		}
		if err := m.Copy(path.Join(store, name), path.Join(staging, name), 0o755); err != nil {
			return err
		}
		staged = append(staged, file)
	}
	if err := try(ctx, m, r.Program, path.Join(staging, r.Name())); err != nil {
		return errors.Join(err, os.RemoveAll(m.Path(store))) // so that the next attempt fetches it again
	}
	noteRestart := func() error {
		if r.restarts() == "" {
			return nil
		}
		return unit.NoteRestart(ctx, m, r.restarts()+".service")
	}
	// The note comes first, so that a crash can't lose the restart. It is made again afterwards, in case
	// the unit was started or restarted in between.
	if err := noteRestart(); err != nil {
		return err
	}
	for _, file := range staged {
		if err := m.Rename(path.Join(staging, path.Base(file)), file); err != nil {
			return err
		}
	}
	return noteRestart()
}
