package undo

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/nodeboot/nodeboot/internal/host"
)

// nothing is the digest of a path where there is no file.
const nothing = "nothing"

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// digestOfLink is the same for a relative link and for the absolute one that it amounts to.
func digestOfLink(name, target string) string {
	if !path.IsAbs(target) {
		target = path.Join(path.Dir(name), target)
	}
	return "link:" + target
}

// digestAt identifies what is at a path now. It doesn't follow a link.
func digestAt(v host.View, name string) (string, error) {
	info, err := os.Lstat(v.Path(name))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nothing, nil
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := v.Readlink(name)
		return digestOfLink(name, target), err
	case !info.Mode().IsRegular():
		return "type:" + info.Mode().Type().String(), nil
	}
	data, err := v.ReadFile(name)
	return digestOf(data), err
}

// original is what was at a path before the agent wrote there: nothing, a link, or a file whose
// content is at the record's copyPath.
type original struct {
	Digest string      `json:"digest"`
	Link   string      `json:"link,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
	UID    int         `json:"uid,omitempty"`
	GID    int         `json:"gid,omitempty"`
}

func (o *original) isFile() bool { return o != nil && o.Digest != nothing && o.Link == "" }

// copyPath is where a record keeps the earlier content of a file.
func (r Record[Entry]) copyPath(name string) string {
	return fmt.Sprintf("%s/%s-%x", Dir, r, sha256.Sum256([]byte(name)))
}

// save keeps what is at a path, whose digest is given. A file's content goes to copyPath.
func save(m *host.Machine, name, digest, copyPath string) (*original, error) {
	o := &original{Digest: digest}
	if digest == nothing {
		return o, nil
	}
	info, err := os.Lstat(m.Path(name))
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		o.Link, err = m.Readlink(name)
		return o, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a plain file", name)
	}
	owner := info.Sys().(*syscall.Stat_t)
	o.Mode, o.UID, o.GID = info.Mode(), int(owner.Uid), int(owner.Gid)
	data, err := m.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if err := m.MkdirAll(Dir, 0o700); err != nil {
		return nil, err
	}
	return o, m.WriteFrom(copyPath, 0o600, bytes.NewReader(data))
}

// restore puts o back. It can be cut off anywhere, and run again.
func (o *original) restore(m *host.Machine, name, copyPath string) error {
	switch {
	case o.Digest == nothing:
		return m.Write(host.File{Path: name, Absent: true})
	case o.Link != "":
		return m.Symlink(o.Link, name)
	}
	data, err := m.ReadFile(copyPath)
	if err != nil {
		return err
	}
	// A File can't have the mode 0000, nor a set-user-ID bit, which a change of owner would clear anyway.
	if err := m.Write(host.File{Path: name, Data: data, Mode: o.Mode.Perm() | 0o400}); err != nil {
		return err
	}
	return errors.Join(os.Chown(m.Path(name), o.UID, o.GID), os.Chmod(m.Path(name), o.Mode), m.Sync(name))
}
