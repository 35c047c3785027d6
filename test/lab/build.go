package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/settings"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// bakedFlavors are those of Argo CD. A bake holds one manifest, and scenarios use both.
const bakedFlavors = "core full"

func buildCommand(w *workspace) *cobra.Command {
	var rebake bool
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Install, build and bake what the cache lacks",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			_, err := w.build(ctx, rebake)
			return err
		},
	}
	cmd.Flags().BoolVar(&rebake, "rebake", false, "run agent bake again, as a change to it needs")
	return cmd
}

// build returns what a lab runs on. A new bin/agent alone causes no new bake:
// each launch lays the current one over the image.
func (w *workspace) build(ctx context.Context, rebake bool) (supervisor.Config, error) {
	parts, err := build.Ensure(ctx, build.Options{Checkout: w.checkout, Progress: os.Stderr})
	if err != nil {
		return supervisor.Config{}, err
	}
	baked := filepath.Join(w.cache, "baked", parts.ID()+"-"+strings.ReplaceAll(bakedFlavors, " ", "-"))
	config := supervisor.Config{Parts: *parts, Baked: machine.Captured(baked, stockImage(*parts))}
	if _, err := os.Stat(baked); err == nil && !rebake {
		return config, nil
	}
	fmt.Fprintln(os.Stderr, "baking the nodes' image with agent bake")
	began := time.Now()
	if err := w.withNewLab(ctx, config, func(s *session) error { return s.bake(ctx, baked) }); err != nil {
		return config, err
	}
	fmt.Fprintf(os.Stderr, "baked the nodes' image in %.0f s\n", time.Since(began).Seconds())
	_, err = supervisor.Stop(w.dir)
	return config, err
}

func stockImage(parts build.Parts) machine.Image {
	return machine.Image{Layers: []string{parts.RootFS}}
}

// bake does what the Packer template does, on a stock node, and keeps its disk in dir.
func (s *session) bake(ctx context.Context, dir string) error {
	const name = "baker"
	parts := s.state.Config.Parts
	specs := map[string]machine.File{}
	for _, flavor := range strings.Fields(bakedFlavors) {
		spec, err := settings.Add([]byte("name: bake\nargocd: {flavor: "+flavor+"}\n"), settings.Options{Kubernetes: parts.Kubernetes})
		if err != nil {
			return err
		}
		specs["/etc/bake-"+flavor+".yaml"] = machine.Text(string(spec))
	}
	image, err := s.withAgent(stockImage(parts))
	if err != nil {
		return err
	}
	if _, err := supervisor.Call[[]vpc.Instance](s.Client, "Launch", []supervisor.Launch{{
		Instance: vpc.Instance{Name: name, Role: vpc.Worker}, Image: image, Files: specs,
	}}); err != nil {
		return err
	}
	const script = `until [ -S /run/systemd/private ]; do sleep 0.1; done
systemctl is-system-running --wait >/dev/null
for spec in /etc/bake-*.yaml; do agent bake "$spec" || exit; done
systemctl stop containerd.service`
	if out, err := capture(s.OnNode(ctx, name, "sh", "-c", script)); err != nil {
		journal, _ := capture(s.OnNode(ctx, name, "journalctl", "--no-pager", "--lines=40"))
		return fmt.Errorf("agent bake: %w\n%s\n%s", err, out, journal)
	}
	if err := supervisor.Halt(s.dir); err != nil {
		return err
	}
	// The image gets its name only when it is whole.
	captured := s.dir.Path("captured")
	if err := machine.Capture(s.dir.Node(name), captured); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Dir(dir), 0o755)); err != nil {
		return err
	}
	return os.Rename(captured, dir)
}
