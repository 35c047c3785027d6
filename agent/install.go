package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/node/install"
)

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install",
		Short: "Install this program and its unit, on a machine without the deb or the rpm",
		Long: `Install copies this program to /usr/bin/agent, and writes and enables
nodeboot.service. Like the packages, it restarts an agent that is running, and
starts none. It never replaces a file that belongs to a package.`,
		Example: "  sudo ./agent install",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			m, err := localMachine()
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			restarted, err := install.Agent(c.Context(), m, self)
			if err != nil {
				return err
			}
			next := "To make this machine a node now: sudo systemctl start nodeboot"
			if restarted {
				next = "The running agent was restarted."
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "Installed nodeboot %s as %s.\n%s\n", agentVersion(), install.Program, next)
			return err
		},
	}
}
