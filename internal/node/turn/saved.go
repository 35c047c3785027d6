package turn

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host"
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
		for _, file := range append(paths, dropIns...) {
			f, err := save(m, file)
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

// Discard implements Node.
func (l *Local) Discard(fetched bool) error {
	if fetched {
		if err := programs.ClearStore(l.Machine); err != nil {
			return err
		}
	}
	return os.RemoveAll(l.Machine.Path(savedDir))
}
