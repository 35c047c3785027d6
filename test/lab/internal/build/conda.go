package build

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

// conda returns an environment that holds these packages of conda-forge.
func (b *builder) conda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := b.part(ctx, name, packages, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return errors.New("micromamba is not on PATH; the lab installs moto and older versions of Kubernetes with it")
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge"}
		return b.retry(ctx, func() error {
			if err := emptyDir(dir); err != nil {
				return err
			}
			return run(command(ctx, "micromamba", append(args, packages...)...))
		})
	})
	return filepath.Join(dir, "env"), err
}
