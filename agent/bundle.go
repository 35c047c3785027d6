package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/bundle"
)

func bundleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "bundle [FILE]",
		Short: "Write a support archive, with secrets removed",
		Long: `Write the node's status, journals and configuration to a .tar.gz, with secrets
removed, and print its name. FILE may be - for standard output. An existing
file is never overwritten.`,
		Example: "  sudo agent bundle /tmp/node.tar.gz",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			name := "nodeboot-bundle-" + time.Now().UTC().Format("20060102-150405") + ".tar.gz"
			if len(args) == 1 {
				name = args[0]
			}
			view := host.Local().View()
			if name == "-" {
				_, err := bundle.Bundle(c.Context(), view, c.OutOrStdout())
				return err
			}
			file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fault.Fail("%w", err).Hint("name a new file in a directory that you can write to")
			}
			missing, err := bundle.Bundle(c.Context(), view, file)
			if err = errors.Join(err, file.Close()); err != nil {
				return fmt.Errorf("writing %s: %w", name, errors.Join(err, os.Remove(name)))
			}
			if len(missing) > 0 {
				c.PrintErrf("%d parts could not be read; missing.txt in the archive says why\n", len(missing))
			}
			_, err = fmt.Fprintln(c.OutOrStdout(), name)
			return err
		},
	}
}
