package build

import (
	"archive/tar"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// An entry is one member of a tar archive: a copy of the file from, a symbolic
// link, a directory if its name ends in a slash, or else a file that holds text.
type entry struct {
	name  string
	from  string
	link  string
	text  string
	mode  int64 // 0755 if zero
	owner int
}

// writeTar writes entries, with the directories that lead to them. The same
// entries always give the same bytes.
func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	written := map[string]bool{}
	for _, e := range entries {
		for i, c := range e.name[:len(e.name)-1] {
			if parent := e.name[:i+1]; c == '/' && !written[parent] {
				written[parent] = true
				if err := (entry{name: parent}).write(archive); err != nil {
					return err
				}
			}
		}
		written[e.name] = true
		if err := e.write(archive); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
	}
	return archive.Close()
}

func (e entry) write(archive *tar.Writer) error {
	h := &tar.Header{Name: e.name, Typeflag: tar.TypeReg, Mode: e.mode, Uid: e.owner, Gid: e.owner, ModTime: time.Unix(1, 0)}
	if h.Mode == 0 {
		h.Mode = 0o755
	}
	var body io.Reader = strings.NewReader(e.text)
	switch {
	case e.link != "":
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.link
	case strings.HasSuffix(e.name, "/"):
		h.Typeflag = tar.TypeDir
	case e.from != "":
		f, err := os.Open(e.from)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		h.Size, body = info.Size(), f
	default:
		h.Size = int64(len(e.text))
	}
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.Copy(archive, body)
	return err
}

// filesIn copies each of names from dir, and puts prefix before its name.
func filesIn(prefix, dir string, names ...string) []entry {
	var entries []entry
	for _, name := range names {
		entries = append(entries, entry{name: prefix + name, from: filepath.Join(dir, name)})
	}
	return entries
}

// links makes each of names, in dir, a link to target.
func links(dir, target string, names ...string) []entry {
	var entries []entry
	for _, name := range names {
		entries = append(entries, entry{name: path.Join(dir, name), link: target})
	}
	return entries
}

// A platform is an architecture, and where its programs look for shared libraries.
type platform struct {
	arch string // as in GOARCH
	// libraryDir is on the loader's built-in path, so images need no ld.so.cache.
	libraryDir string
	loader     string
}

var (
	amd64 = platform{"amd64", "lib/x86_64-linux-gnu", "lib64/ld-linux-x86-64.so.2"}
	arm64 = platform{"arm64", "lib/aarch64-linux-gnu", "lib/ld-linux-aarch64.so.1"}
)

// A picker takes files out of unpacked packages. It keeps its first error, so
// that a list of images can be written as a list.
type picker struct {
	platform
	root string
	err  error
}

// find returns a file of the packages, wherever the release keeps it: under /usr or not.
func (p *picker) find(name string) string {
	for _, candidate := range []string{filepath.Join(p.root, "usr", name), filepath.Join(p.root, name)} {
		if exists(candidate) {
			return candidate
		}
	}
	if p.err == nil {
		p.err = fmt.Errorf("%s has no %s", p.root, name)
	}
	return ""
}

// withLibraries adds to entries the shared libraries that they load, directly
// or not, but for those in have.
func (p *picker) withLibraries(have []entry, entries ...entry) []entry {
	seen := map[string]bool{}
	for _, list := range [][]entry{have, entries} {
		for _, e := range list {
			seen[path.Base(e.name)] = true
		}
	}
	for i := 0; i < len(entries) && p.err == nil; i++ {
		if entries[i].from == "" {
			continue
		}
		var needed []string
		needed, p.err = neededLibraries(entries[i].from)
		for _, library := range needed {
			if !seen[library] {
				seen[library] = true
				entries = append(entries, p.library(library))
			}
		}
	}
	return entries
}

func (p *picker) library(name string) entry {
	name = path.Join(p.libraryDir, name)
	return entry{name: name, from: p.find(name)}
}

func neededLibraries(file string) ([]string, error) {
	f, err := elf.Open(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	libraries, err := f.ImportedLibraries()
	return libraries, errors.Join(err, f.Close())
}

// createFile makes a file, and its directory, from what write writes.
func createFile(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func copyFile(to, from string) error {
	return createFile(to, func(w io.Writer) error { return copyTo(w, from) })
}

func copyTo(w io.Writer, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, f)
	return errors.Join(err, f.Close())
}
