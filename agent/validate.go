package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

func validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a spec, offline",
		Long: `Validate checks a spec as a node would: it renders every profile, and lists each
problem with its line. FILE may be - for standard input.`,
		Example: "  agent validate cluster.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			cluster, _, err := readSpec(args[0])
			if err != nil {
				return err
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
