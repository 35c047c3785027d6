package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Image is what a machine's disk starts as.
type Image struct {
	// Layers are the root file system's directories, topmost first.
	Layers []string
	// Containerd is the content of /var/lib/containerd, if there is any.
	Containerd string
}

// Root returns the machine's root file system, as the supervisor sees it.
func (m *Machine) Root() string {
	return filepath.Join(m.Dir, "root")
}

// makeDisk mounts the overlay. It stays mounted until the lab ends, because
// unmounting would sync it, and a power cut doesn't.
func (m *Machine) makeDisk() error {
	at := func(name string) string { return filepath.Join(m.Dir, name) }
	for _, name := range []string{"upper", "work", "root", "kubelet"} {
		if err := os.MkdirAll(at(name), 0o755); err != nil {
			return err
		}
	}
	for _, files := range []map[string]File{platformFiles(m.Instance), m.Files} {
		if err := WriteLayer(at("seed"), files); err != nil {
			return err
		}
	}
	if err := cloneContainerd(m.Image.Containerd, at("containerd")); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s:%s,upperdir=%s,workdir=%s,redirect_dir=on,index=off,metacopy=off",
		at("seed"), strings.Join(m.Image.Layers, ":"), at("upper"), at("work"))
	if err := unix.Mount("overlay", m.Root(), "overlay", 0, options); err != nil {
		return fmt.Errorf("mount an overlay in %s: %w (it must be on a file system such as ext4; XDG_CACHE_HOME moves it)", m.Dir, err)
	}
	// Overlays don't nest, and the kubelet wants a real device behind its directory.
	for _, name := range []string{"containerd", "kubelet"} {
		target := filepath.Join(m.Root(), "var/lib", name)
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := bind(at(name), target); err != nil {
			return err
		}
	}
	return nil
}

// cloneContainerd shares the images' files by hard links. Only the databases are written in place.
func cloneContainerd(from, to string) error {
	if from == "" {
		return os.Mkdir(to, 0o711)
	}
	if out, err := exec.Command("cp", "--archive", "--link", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("clone %s: %w: %s", from, err, out)
	}
	databases, err := fs.Glob(os.DirFS(to), "*/*.db")
	if err != nil {
		return err
	}
	for _, name := range databases {
		if err := replaceWithCopy(filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// replaceWithCopy gives a hard link content of its own.
func replaceWithCopy(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// Capture moves what the machine in dir wrote to a new directory, as an AMI is
// made from an instance. The lab must have stopped.
func Capture(dir, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"upper", "containerd"} {
		if err := os.Rename(filepath.Join(dir, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	// What `cloud-init clean --logs` and an image builder's last step remove.
	var errs []error
	for _, path := range []string{"var/lib/cloud", "var/log", "etc/machine-id", "tmp"} {
		errs = append(errs, os.RemoveAll(filepath.Join(to, "upper", path)))
	}
	unix.Sync()
	return errors.Join(errs...)
}

// Captured returns the image that Capture left in dir, made on top of base.
func Captured(dir string, base Image) Image {
	return Image{
		Layers:     append([]string{filepath.Join(dir, "upper")}, base.Layers...),
		Containerd: filepath.Join(dir, "containerd"),
	}
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("bind %s on %s: %w", source, target, err)
	}
	return nil
}
