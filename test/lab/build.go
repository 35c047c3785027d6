package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/machine"
	"github.com/nodeboot/nodeboot/test/lab/internal/settings"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// bakedFlavors are the flavors of Argo CD that scenarios use. One agent bake stores
// the manifest of one flavor, so the lab runs it for each.
const bakedFlavors = "core full"

func buildCommand(w *workspace) *cobra.Command {
	var rebake, noBake bool
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Install, build and bake what the cache lacks",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			if noBake {
				_, err := w.parts(ctx)
				return err
			}
			_, err := w.build(ctx, rebake)
			return err
		},
	}
	cmd.Flags().BoolVar(&rebake, "rebake", false, "run agent bake again, for this checkout only; needed after a change to what it does")
	cmd.Flags().BoolVar(&noBake, "no-bake", false, "stop before the bake, which alone needs bin/agent")
	cmd.MarkFlagsMutuallyExclusive("rebake", "no-bake")
	return cmd
}

func mirrorCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "mirror",
		Short: "Print the directory of the release files that nodes are baked from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			parts, err := w.parts(ctx)
			if err == nil {
				fmt.Println(parts.Mirror)
			}
			return err
		},
	}
}

func imageCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "image",
		Short: "Build what the cache lacks, and print the directories of the baked image, as JSON",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			config, err := w.build(ctx, false)
			if err != nil {
				return err
			}
			return json.NewEncoder(os.Stdout).Encode(config.Baked)
		},
	}
}

func (w *workspace) parts(ctx context.Context) (*build.Parts, error) {
	return build.Ensure(ctx, build.Options{Checkout: w.checkout.Root, Progress: os.Stderr})
}

// build builds and bakes whatever the cache lacks. A new bin/agent causes no new bake:
// each launch lays the current one over the image.
func (w *workspace) build(ctx context.Context, rebake bool) (supervisor.Config, error) {
	parts, err := w.parts(ctx)
	if err != nil {
		return supervisor.Config{}, err
	}
	image := parts.ID() + "-" + strings.ReplaceAll(bakedFlavors, " ", "-")
	config := supervisor.Config{Parts: *parts}
	if _, err := os.Stat(w.checkout.Image(image)); err != nil || rebake {
		fmt.Fprintln(os.Stderr, "baking the nodes' image with agent bake")
		began := time.Now()
		if err := w.withNewLab(ctx, config, func(s *session) error { return s.bake(ctx, image, rebake) }); err != nil {
			return config, err
		}
		fmt.Fprintf(os.Stderr, "baked the nodes' image in %.0f s\n", time.Since(began).Seconds())
		if _, err := supervisor.Stop(w.dir); err != nil {
			return config, err
		}
	}
	config.Baked = machine.Captured(w.checkout.Image(image), stockImage(*parts))
	return config, nil
}

func stockImage(parts build.Parts) machine.Image {
	return machine.Image{Layers: []string{parts.RootFS}}
}

// bake does what the Packer template does, on a stock node, and keeps the node's
// disk as an image. A rebake is for this checkout alone: other labs may be running
// on the shared image, and their agents may bake differently.
func (s *session) bake(ctx context.Context, imageName string, rebake bool) error {
	const name = "baker"
	parts := s.state.Config.Parts
	specs := map[string]machine.File{}
	for _, flavor := range strings.Fields(bakedFlavors) {
		spec, err := settings.Add([]byte("name: bake\nargocd: {flavor: "+flavor+"}\n"), settings.Options{Kubernetes: parts.Kubernetes, SHA256: parts.Unpinned})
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
	// The disk is captured beside the lab first, so that a crash leaves no partial image.
	captured := s.dir.Path("captured")
	if err := machine.Capture(s.dir.Node(name), captured); err != nil {
		return err
	}
	if rebake {
		if err := s.checkout.UseOwnImages(); err != nil {
			return err
		}
	}
	return s.checkout.KeepImage(imageName, captured)
}
