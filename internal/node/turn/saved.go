package turn

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/programs"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// This file keeps a node's files from before a turn. Going back needs no more than these: no download,
// no API server, and no spec that gives the same files again.

const (
	savedDir    = host.StateDir + "/previous"
	savedIndex  = savedDir + "/index.json"
	savedFormat = 1
)

// The groups of saved files, beside those of the kubelet and containerd.
const (
	tools      = "kubeadm"
	staticPods = "static-pods"
)

// saved is the index of the saved files. It is written last.
type saved struct {
	Format int              `json:"format"`
	Groups map[string]group `json:"groups"`
}

// group is the files that one program reads.
type group struct {
	Files []savedFile `json:"files"`
	// Dirs are directories of drop-ins, all of whose files are among Files.
	Dirs []string `json:"dirs,omitempty"`
}

type savedFile struct {
	Path   string      `json:"path"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	Absent bool        `json:"absent,omitempty"`
	Secret bool        `json:"secret,omitempty"`
}

func (f savedFile) copy() string { return path.Join(savedDir, "files", f.Path) }

// mayChange returns, by group, the files and the directories that a turn may change.
func mayChange(v host.View, turn state.Turn) (files, dirs map[string][]string) {
	const units = "/etc/systemd/system/"
	files, dirs = map[string][]string{}, map[string][]string{}
	installed := programs.Files(v)
	if turn.Order.Kubernetes != "" {
		files[tools] = installed[tools]
	}
	if slices.Contains(turn.Permits, revision.Kubelet) {
		files[revision.Kubelet] = append(installed[revision.Kubelet], units+kubelet.Unit)
		dirs[revision.Kubelet] = []string{units + kubelet.Unit + ".d", kubelet.ConfigDir}
	}
	if slices.Contains(turn.Permits, revision.Containerd) {
		files[revision.Containerd] = append(installed[revision.Containerd], units+containerd.Unit, containerd.ConfigFile)
		dirs[revision.Containerd] = []string{units + containerd.Unit + ".d", path.Join(path.Dir(containerd.ConfigFile), "conf.d")}
	}
	if len(turn.Permits) > 0 {
		files[staticPods] = controlplane.Files()
	}
	return files, dirs
}

// Save implements Node.
func (l *Local) Save(_ context.Context, turn state.Turn) error {
	m := l.Machine
	if err := l.Discard(false); err != nil {
		return err
	}
	if err := m.MkdirAll(savedDir, 0o700); err != nil {
		return err
	}
	index := saved{Format: savedFormat, Groups: map[string]group{}}
	files, dirs := mayChange(m, turn)
	for name, paths := range files {
		dropIns, err := filesIn(m, dirs[name])
		if err != nil {
			return err
		}
		g := group{Dirs: dirs[name]}
		for _, name := range append(paths, dropIns...) {
			f, err := save(m, name)
			if err != nil {
				return err
			}
			g.Files = append(g.Files, f)
		}
		index.Groups[name] = g
	}
	data, err := json.Marshal(index)
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: savedIndex, Data: data, Mode: 0o600})
}

func filesIn(v host.View, dirs []string) (names []string, err error) {
	for _, dir := range dirs {
		entries, err := v.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type().IsRegular() {
				names = append(names, path.Join(dir, entry.Name()))
			}
		}
	}
	return names, nil
}

func save(m *host.Machine, name string) (savedFile, error) {
	info, err := m.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return savedFile{Path: name, Absent: true}, nil
	} else if err != nil {
		return savedFile{}, err
	}
	f := savedFile{Path: name, Mode: info.Mode().Perm(), Secret: host.HoldsSecret(m, name)}
	if !f.program() {
		return f, m.Copy(name, f.copy(), f.Mode)
	}
	// A program is only ever replaced by a rename, so a link keeps it as well as a copy.
	if err := m.Link(name, f.copy()); err == nil {
		return f, nil
	}
	return f, m.Copy(name, f.copy(), f.Mode)
}

func (f savedFile) program() bool { return f.Mode&0o100 != 0 && !f.Secret }

// PutBack implements Node. It restarts only the programs whose files differ.
func (l *Local) PutBack(ctx context.Context) error {
	m := l.Machine
	var index saved
	data, err := m.ReadFile(savedIndex)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // somebody has removed the files, so the old spec must do
	}
	if err == nil {
		err = json.Unmarshal(data, &index)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", savedIndex, err)
	}
	if index.Format != savedFormat {
		return fault.Fail("%s has format %d, and this agent knows %d", savedIndex, index.Format, savedFormat).Hint("install the newer agent again")
	}
	// An apply of the new revision may still be running.
	for _, step := range []string{"binaries", "files", "proxy", "endpoint", "pod-manifests"} {
		release, err := m.LockStep(ctx, step, func() {})
		if err != nil {
			return err
		}
		defer release()
	}
	for _, name := range []string{tools, revision.Containerd, revision.Kubelet} {
		if err := l.putGroupBack(ctx, name, index.Groups[name]); err != nil {
			return err
		}
	}
	content := map[string][]byte{}
	for _, f := range index.Groups[staticPods].Files {
		if content[f.Path], err = m.ReadFile(f.copy()); err != nil && !f.Absent {
			return err
		}
	}
	return controlplane.New(l.Site().Config, m).PutBack(ctx, m, content)
}

func (l *Local) putGroupBack(ctx context.Context, name string, g group) error {
	m := l.Machine
	if len(g.Files) == 0 {
		return nil
	}
	if name == tools {
		return g.putBack(m)
	}
	// Waiting for the lock lets an apply of the new revision end before the files are compared.
	release, err := m.LockStep(ctx, name, func() {})
	if err != nil {
		return err
	}
	differing, err := g.differing(m)
	release()
	if err != nil || len(differing) == 0 && !unit.RestartDue(m, name+".service") {
		return err
	}
	return l.restartAfter(ctx, name, func() error { return g.putBack(m) })
}

// differing lists the files that aren't as they were. A drop-in that is new counts as one that was absent.
func (g group) differing(v host.View) ([]savedFile, error) {
	present, err := filesIn(v, g.Dirs)
	if err != nil {
		return nil, err
	}
	files := slices.Clone(g.Files)
	for _, name := range present {
		if !slices.ContainsFunc(files, func(f savedFile) bool { return f.Path == name }) {
			files = append(files, savedFile{Path: name, Absent: true})
		}
	}
	return slices.DeleteFunc(files, func(f savedFile) bool {
		if f.Absent {
			return !v.Exists(f.Path)
		}
		have, err := digest(v, f.Path)
		had, errHad := digest(v, f.copy())
		return err == nil && errHad == nil && have == had
	}), nil
}

func digest(v host.View, name string) (string, error) {
	file, err := os.Open(v.Path(name))
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return string(sum.Sum(nil)), errors.Join(err, file.Close())
}

func (g group) putBack(m *host.Machine) error {
	files, err := g.differing(m)
	for _, f := range files {
		var data []byte
		switch {
		case f.Absent:
			err = m.Write(host.File{Path: f.Path, Absent: true})
		case f.program():
			err = m.Copy(f.copy(), f.Path, f.Mode)
		default:
			if data, err = m.ReadFile(f.copy()); err == nil {
				err = m.Write(host.File{Path: f.Path, Data: data, Mode: f.Mode, Secret: f.Secret})
			}
		}
		if err != nil {
			break
		}
	}
	return err
}

// Discard implements Node.
func (l *Local) Discard(fetched bool) error {
	if fetched {
		if err := programs.ClearStore(l.Machine); err != nil {
			return err
		}
	}
	return os.RemoveAll(l.Machine.Path(savedDir))
}

// Forget removes all that turns have recorded, for a node that leaves its cluster.
func Forget(m *host.Machine) error {
	return errors.Join((&Local{Machine: m}).Discard(true), m.Remove(state.TurnPath))
}

// Abandon ends the node's turn, and drops the revision that it holds, so that it takes a new node's. It is
// for a restore, which holds the machine's lock.
func Abandon(m *host.Machine) error {
	record, err := state.ReadTurns(m)
	if err != nil || record.Format == 0 {
		return err
	}
	if record.Held = (state.Revision{}); record.Turn.Stage.Active() {
		record.Turn.Stage, record.Turn.Next = revision.Dropped, state.Revision{}
	}
	return record.Write(m.Records())
}
