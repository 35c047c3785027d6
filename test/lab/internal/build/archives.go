package build

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/match"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// An archived image is one name in a file that `docker save` or `ctr images export` wrote.
type archived struct {
	file string
	tag  name.Tag
}

// fullName spells the name as containerd does.
func (a archived) fullName() string {
	registry := strings.Replace(a.tag.RegistryStr(), name.DefaultRegistry, "docker.io", 1)
	return registry + "/" + a.tag.RepositoryStr() + ":" + a.tag.TagStr()
}

// imageArchives lists the images in the archives of dir, which may be empty for none.
func imageArchives(dir string) ([]archived, error) {
	if dir == "" {
		return nil, nil
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("LAB_IMAGES: %w", err)
	}
	var images []archived
	for _, f := range files {
		if filepath.Ext(f.Name()) != ".tar" {
			continue
		}
		file := filepath.Join(dir, f.Name())
		manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(file) })
		if err != nil {
			return nil, fmt.Errorf("LAB_IMAGES: %s is not what `docker save` or `ctr images export` writes: %w", file, err)
		}
		for _, image := range manifest {
			if len(image.RepoTags) == 0 {
				return nil, fmt.Errorf("LAB_IMAGES: an image in %s has no name; save it by name and tag", file)
			}
			for _, text := range image.RepoTags {
				tag, err := name.NewTag(text)
				if err != nil {
					return nil, fmt.Errorf("LAB_IMAGES: %s: %w", file, err)
				}
				images = append(images, archived{file, tag})
			}
		}
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("LAB_IMAGES: %s holds no image archive (*.tar)", dir)
	}
	return images, nil
}

// replaceImages returns a layout like own, in which images take the place of
// those with their names, and it returns these names.
func (b *builder) replaceImages(ctx context.Context, own string, images []archived) (string, []string, error) {
	var names []string
	inputs := []string{own}
	for _, image := range images {
		hash := sha256.New()
		if err := copyTo(hash, image.file); err != nil {
			return "", nil, err
		}
		names = append(names, image.fullName())
		inputs = append(inputs, fmt.Sprintf("%s %x", image.fullName(), hash.Sum(nil)))
	}
	dir, err := b.part(ctx, "replaced-images", inputs, func(dir string) error {
		if err := cloneLayout(dir, own); err != nil {
			return err
		}
		for _, image := range images {
			img, err := tarball.ImageFromPath(image.file, &image.tag)
			if err != nil {
				return fmt.Errorf("%s: %w", image.file, err)
			}
			named := layout.WithAnnotations(map[string]string{refName: image.fullName()})
			if err := layout.Path(dir).ReplaceImage(img, match.Name(image.fullName()), named); err != nil {
				return fmt.Errorf("%s: %w", image.file, err)
			}
		}
		return nil
	})
	return dir, names, err
}

// cloneLayout shares the blobs, which never change, and copies the rest.
func cloneLayout(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return errors.Join(err, os.MkdirAll(filepath.Join(to, name), 0o755))
		case strings.HasPrefix(name, "blobs/"):
			return os.Link(filepath.Join(from, name), filepath.Join(to, name))
		default:
			return copyFile(filepath.Join(to, name), filepath.Join(from, name))
		}
	})
}
