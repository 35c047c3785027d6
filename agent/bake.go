package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/bake"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/steps"
)

func bakeCommand() *cobra.Command {
	var timeout time.Duration
	c := &cobra.Command{
		Use:   "bake [FILE]",
		Short: "Install programs, images and manifests into a machine image",
		Long: `bake prepares this machine to be saved as an image, from which nodes boot
with no download. It installs containerd, Kubernetes, their images and the
add-ons' manifests, enables the agent's unit, and erases the machine ID.

FILE is a spec. It gives the versions, the mirrors and the node defaults.
Without it, the agent's own pins are used.`,
		Example: "  sudo agent bake cluster.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			cluster, err := bakeSpec(args)
			if err != nil {
				return err
			}
			return bakeImage(c, cluster, timeout)
		},
	}
	c.Flags().DurationVar(&timeout, "timeout", 20*time.Minute, "how long to keep trying")
	return c
}

func bakeImage(c *cobra.Command, cluster *spec.Cluster, timeout time.Duration) error {
	machine := host.Local()
	if os.Geteuid() != 0 || !machine.Exists("/run/systemd/system") {
		return fault.Fail("bake needs root, on a machine that systemd has booted").Hint("run it with sudo on the instance that is to become the image")
	}
	if err := bake.Allowed(machine); err != nil {
		return err
	}
	list := steps.Bake(cluster, machine.View())
	statuses := &engine.Memory{}
	e := engine.Engine{View: machine.View(), Machine: machine, Statuses: statuses, Log: progressLogger(c.ErrOrStderr())}
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	err := e.Converge(ctx, list)
	for _, step := range list {
		if trouble := statuses.Get(step.Name).Error; trouble != nil && errors.Is(err, context.DeadlineExceeded) {
			return fault.Fail("gave up after %s: %s: %s", timeout, step.Name, trouble.Message).Hint("%s", trouble.Hint)
		}
	}
	if err != nil {
		return err
	}
	if err := bake.Seal(c.Context(), machine); err != nil {
		return err
	}
	held := artifact.Inspect(c.Context(), machine)
	_, err = fmt.Fprintf(c.OutOrStdout(), "Baked Kubernetes %s and containerd %s. Save the image without rebooting.\n", held.Kubernetes, held.Containerd)
	return err
}

func bakeSpec(args []string) (*spec.Cluster, error) {
	if len(args) == 0 {
		return spec.Parse("the default spec", []byte("name: image"))
	}
	cluster, _, err := readSpec(args[0])
	return cluster, err
}
