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
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/revision"
)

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
