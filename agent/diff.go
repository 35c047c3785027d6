package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/report/diff"
)

func diffCommand() *cobra.Command {
	var flags publishFlags
	command := &cobra.Command{
		Use:   "diff FILE",
		Short: "Show what publishing a spec would change",
		Long: `Diff shows what publishing a spec would do: the settings that change, and for each
profile what restarts, whether nodes are drained, and how many instances it has.
For an upgrade it lists the stages. It writes nothing, and masks secrets.
It exits 0 if nothing changes, 3 if something does, and 1 if publish would refuse.`,
		Example: "  agent diff cluster.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			p, err := flags.propose(c, args[0])
			if err != nil {
				return err
			}
			// A refused change is shown too, since the refusal may be all that is wrong with it.
			_, refusal := p.review(c)
			report := diff.New(c.Context(), diff.Proposal{
				Change: p.Change, Text: p.text, Published: p.published.text, Refused: refusal != nil,
				NewID: flags.id != "" && flags.id != p.published.id,
			})
			if _, err := fmt.Fprint(c.OutOrStdout(), report.Screen); err != nil {
				return err
			}
			if refusal == nil && report.Changes {
				return exitNotYet
			}
			return refusal
		},
	}
	flags.register(command)
	return command
}
