package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/engine/plan"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

func planCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plan",
		Short: "Show how this node differs from the spec, and change nothing",
		Long: `Plan shows how this node differs from the spec, with diffs. It changes nothing.
It exits 0 if there is no difference, and 3 if there is.`,
		Example: "  sudo agent plan",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			n, _, err := openNode(c.Context())
			if err != nil {
				return err
			}
			p := n.Plan(c.Context())
			printPlan(c, p)
			return verdict(p)
		},
	}
}

func printPlan(c *cobra.Command, p plan.Plan) {
	fmt.Fprint(c.OutOrStdout(), redact.Controls(redact.Secrets(p.String())))
}

func verdict(p plan.Plan) error {
	switch {
	case p.Failed():
		return exitFailed
	case !p.Clean():
		return exitNotYet
	}
	return nil
}
