package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a spec, offline",
		Long: `Validate checks a spec as a node would: it renders every profile, and lists each
problem with its line. FILE may be - for standard input. It downloads nothing, so
it tries the add-ons' patches only if artifacts.mirror is a directory.`,
		Example: "  agent validate cluster.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			cluster, text, err := readSpec(args[0])
			if err != nil {
				return err
			}
			if err := checkPatches(c, args[0], text, offline{downloader(cluster)}); err != nil {
				return err
			}
			for _, warning := range validate.Warnings(cluster) {
				warn(c, warning)
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "valid: cluster %s, with the profiles %s\n", cluster.Name, strings.Join(cluster.ProfileNames(), ", "))
			return err
		},
	}
}

// readSpec reads and checks the spec that a command line names.
func readSpec(name string) (*spec.Cluster, []byte, error) {
	text, err := spec.ReadFile(name)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := validate.Spec(name, text)
	return cluster, text, err
}

// checkPatches tries a spec's patches, and warns of those whose manifest can't be had in time.
func checkPatches(c *cobra.Command, name string, text []byte, fetcher addon.Fetcher) error {
	const limit = 20 * time.Second
	ctx, cancel := context.WithTimeoutCause(c.Context(), limit, fmt.Errorf("it took over %s", limit))
	defer cancel()
	unchecked, err := validate.Patches(ctx, name, text, fetcher)
	if c.Context().Err() != nil {
		return context.Cause(c.Context())
	}
	for _, warning := range unchecked {
		c.PrintErrln("warning: " + printable(warning) + "; `agent render FILE --addons` tries them")
	}
	return err
}

// downloader fetches with this machine's own proxy settings, not with a profile's.
func downloader(cluster *spec.Cluster) artifact.Downloader {
	return artifact.Downloader{Mirror: cluster.Artifacts.Mirror, Pins: cluster.Artifacts.SHA256}
}

// offline reads an add-on's manifest only from a mirror that is a directory.
type offline struct{ artifact.Downloader }

func (o offline) Manifest(ctx context.Context, m artifact.Manifest) ([]byte, error) {
	if !filepath.IsAbs(o.Mirror) {
		return nil, errors.New("validate downloads no manifest")
	}
	return o.Downloader.Manifest(ctx, m)
}
