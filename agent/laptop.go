package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// anywhere is the group of the commands that need no node.
const anywhere = "Anywhere:"

// keepToLinux makes all other commands refuse to run, unless system, a GOOS, is Linux.
func keepToLinux(root *cobra.Command, system string) {
	if system == "linux" {
		return
	}
	if system == "darwin" {
		system = "macOS"
	}
	for _, c := range root.Commands() {
		if c.GroupID != anywhere {
			c.PreRunE = func(*cobra.Command, []string) error {
				return fault.Fail("%s acts on the machine that it runs on, which must be Linux, and this is %s", c.CommandPath(), system).
					Hint("run it on the instance; to see a cluster from here: agent fleet")
			}
		}
	}
}
