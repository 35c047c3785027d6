// Package checkout divides the cache between checkouts of the repository, so
// that each has a lab of its own:
//
//	baked/NAME               node images that all checkouts share; never replaced
//	checkouts/ID/source      a link to the checkout
//	checkouts/ID/lab         the state of its lab
//	checkouts/ID/baked/NAME  its own node images, once it has rebaked
//
// All are in the cache because a node shares files with its image by hard links.
package checkout

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Checkout is a working copy of the repository, and its part of the cache.
type Checkout struct {
	// Root is the absolute path of the working copy, with no symbolic links.
	Root string
	// Cache is the directory that all checkouts share.
	Cache string
}

// ID is a short name that no other checkout on the machine has.
func (c Checkout) ID() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(c.Root)))
}

func (c Checkout) path(name string) string {
	return filepath.Join(c.Cache, "checkouts", c.ID(), name)
}

// LabDir returns the directory for the state of the checkout's lab.
func (c Checkout) LabDir() string { return c.path("lab") }

// Register makes the checkout's part of the cache, and records whose it is.
func (c Checkout) Register() error {
	if err := os.MkdirAll(c.path(""), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(c.Root, c.path("source")); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Deleted reports whether the working copy was deleted or moved. It looks only at
// the directory, because Git removes files for a moment when it switches branches.
func (c Checkout) Deleted() bool {
	_, err := os.Stat(c.Root)
	return errors.Is(err, fs.ErrNotExist)
}

// Registered lists the checkouts that have a part of the cache.
func Registered(cache string) []Checkout {
	// A cache that no checkout has used has no such directory.
	entries, _ := os.ReadDir(filepath.Join(cache, "checkouts"))
	var checkouts []Checkout
	for _, entry := range entries {
		// A directory has no link while another process registers or forgets it.
		if root, err := os.Readlink(filepath.Join(cache, "checkouts", entry.Name(), "source")); err == nil {
			checkouts = append(checkouts, Checkout{Root: root, Cache: cache})
		}
	}
	return checkouts
}

// Forget removes the checkout's part of the cache. Its lab must be down.
func (c Checkout) Forget() error {
	// The link goes after the images, so that an interrupted removal is tried again.
	if err := os.RemoveAll(c.path("baked")); err != nil {
		return err
	}
	return os.RemoveAll(c.path(""))
}

// Image returns the directory of the node image with this name, which may not be
// baked yet. It is a shared image until the checkout has called UseOwnImages.
func (c Checkout) Image(name string) string {
	if _, err := os.Stat(c.path("baked")); err == nil {
		return filepath.Join(c.path("baked"), name)
	}
	return filepath.Join(c.Cache, "baked", name)
}

// UseOwnImages stops the checkout from sharing node images, and discards any that
// it has baked for itself before. Its lab must not be running.
func (c Checkout) UseOwnImages() error {
	if err := os.RemoveAll(c.path("baked")); err != nil {
		return err
	}
	return os.MkdirAll(c.path("baked"), 0o755)
}

// KeepImage moves a newly baked image from dir to its place. If another checkout
// has baked it meanwhile, that image stays, since a lab may be running on it.
func (c Checkout) KeepImage(name, dir string) error {
	image := c.Image(name)
	if err := os.MkdirAll(filepath.Dir(image), 0o755); err != nil {
		return err
	}
	if err := os.Rename(dir, image); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
