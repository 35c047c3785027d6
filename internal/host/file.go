package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/renameio/v2"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// File is a file as it should be.
type File struct {
	Path string
	Data []byte
	// Mode is 0644 if unset. A diff hides the content if others may not read the file, now or afterwards.
	Mode fs.FileMode
	// Absent asks for there to be no such file.
	Absent bool
	// Secret keeps the content out of every diff and support bundle, whatever the mode.
	Secret bool
}

func (f File) mode() fs.FileMode {
	if f.Mode == 0 {
		return 0o644
	}
	return f.Mode
}

// PrivateIfSecret returns f with mode 0600 if its content may hold a password, a token or a key.
// It is for the agent's files that take free-form settings from the spec.
func (f File) PrivateIfSecret() File {
	if len(redact.Find(string(f.Data))) > 0 {
		f.Mode = 0o600
	}
	return f
}

// Diff lists how the machine differs from files.
func Diff(v View, files ...File) ([]Change, error) {
	var changes []Change
	for _, f := range files {
		change, err := f.diff(v)
		if err != nil {
			return nil, err
		}
		if change.Summary != "" {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

func (f File) diff(v View) (Change, error) {
	info, err := v.Stat(f.Path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && f.Absent:
		return Change{}, nil
	case missing:
		return Change{Summary: "create " + f.Path, Diff: f.unified(v, nil, f.mode())}, nil
	case err != nil:
		return Change{}, err
	case f.Absent:
		return Change{Summary: "remove " + f.Path}, nil
	}
	have, err := v.ReadFile(f.Path)
	switch {
	case err != nil:
		return Change{}, err
	case !bytes.Equal(have, f.Data):
		return Change{Summary: "write " + f.Path, Diff: f.unified(v, have, info.Mode())}, nil
	case info.Mode().Perm() != f.mode().Perm():
		return Change{Summary: fmt.Sprintf("change the mode of %s from %04o to %04o", f.Path, info.Mode().Perm(), f.mode().Perm()), SameContent: true}, nil
	case f.Secret && !HoldsSecret(v, f.Path):
		return Change{Summary: "record that " + f.Path + " holds a secret", SameContent: true}, nil
	}
	return Change{}, nil
}

func (f File) unified(v View, have []byte, haveMode fs.FileMode) string {
	if f.mode()&haveMode&0o004 == 0 || f.Secret || HoldsSecret(v, f.Path) {
		return "(content hidden: the file is private)\n"
	}
	return udiff.Unified(f.Path, f.Path, string(have), string(f.Data))
}

// Write makes the machine match files. It doesn't touch one that matches already.
func (m *Machine) Write(files ...File) error {
	for _, f := range files {
		change, err := f.diff(m)
		if err == nil && change.Summary != "" {
			err = m.write(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// write records a secret before it is written, and drops the record only after the secret has been
// removed or overwritten.
func (m *Machine) write(f File) (err error) {
	if f.Secret {
		if err := m.WriteFrom(secretRecord(f.Path), 0o600, strings.NewReader(f.Path)); err != nil {
			return err
		}
	}
	if f.Absent {
		err = m.Remove(f.Path)
	} else {
		err = m.WriteFrom(f.Path, f.mode(), bytes.NewReader(f.Data))
	}
	if err != nil || f.Secret || !HoldsSecret(m, f.Path) {
		return err
	}
	return m.Remove(secretRecord(f.Path))
}

// WriteFrom replaces a file with what r holds, making its directory if need be. A crash, or an
// error from r, leaves the old file whole; once it returns, the new one survives power loss.
func (m *Machine) WriteFrom(name string, mode fs.FileMode, r io.Reader) error {
	path := m.Path(name)
	if err := m.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := io.Copy(pending, r); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return m.Sync(filepath.Dir(name))
}

// Copy is WriteFrom with another file's content.
func (m *Machine) Copy(from, to string, mode fs.FileMode) error {
	file, err := os.Open(m.Path(from))
	if err != nil {
		return err
	}
	return errors.Join(m.WriteFrom(to, mode, file), file.Close())
}

// Link durably gives a file a second name, on the same file system. It follows a symbolic link.
func (m *Machine) Link(from, to string) error {
	if err := m.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	file, err := filepath.EvalSymlinks(m.Path(from))
	if err == nil {
		err = os.Link(file, m.Path(to))
	}
	if err != nil {
		return err
	}
	return m.Sync(filepath.Dir(to))
}

// MkdirAll makes a directory with the given mode, and its missing parents with 0755, durably.
func (m *Machine) MkdirAll(name string, mode fs.FileMode) error {
	if info, err := m.Stat(name); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(name)
	if parent != name {
		if err := m.MkdirAll(parent, 0o755); err != nil {
			return err
		}
	}
	if err := os.Mkdir(m.Path(name), mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return m.Sync(parent)
}

// WriteKernel sets a value under /proc or /sys, where files are written in place.
func (m *Machine) WriteKernel(name, value string) error {
	f, err := os.OpenFile(m.Path(name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// Symlink atomically makes name a link to target.
func (m *Machine) Symlink(target, name string) error {
	if err := m.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := renameio.Symlink(target, m.Path(name)); err != nil {
		return err
	}
	if err := m.Sync(filepath.Dir(name)); err != nil || !HoldsSecret(m, name) {
		return err
	}
	return m.Remove(secretRecord(name))
}

// Remove durably removes a file or an empty directory, if it is there. There is no recursive
// form: what might hold a cluster is set aside with Rename.
func (m *Machine) Remove(name string) error {
	err := os.Remove(m.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return m.Sync(filepath.Dir(name))
}

// Rename durably moves a file or directory, making the directory it goes to if need be.
func (m *Machine) Rename(from, to string) error {
	if err := m.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if err := os.Rename(m.Path(from), m.Path(to)); err != nil {
		return err
	}
	return errors.Join(m.Sync(filepath.Dir(to)), m.Sync(filepath.Dir(from)))
}

// Exchange durably swaps two files or directories, in one step.
func (m *Machine) Exchange(a, b string) error {
	if err := exchange(m.Path(a), m.Path(b)); err != nil {
		return &os.LinkError{Op: "exchange", Old: a, New: b, Err: err}
	}
	return errors.Join(m.Sync(filepath.Dir(a)), m.Sync(filepath.Dir(b)))
}

// Sync flushes one file or directory to the disk.
func (m *Machine) Sync(name string) error {
	f, err := os.Open(m.Path(name))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
