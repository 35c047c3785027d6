package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/report/rollout"
)

func historyCommand() *cobra.Command {
	var asJSON bool
	command := onCluster(&cobra.Command{
		Use:     "history CLUSTER",
		Short:   "List the last ten revisions, and how each ended",
		Example: "  agent rollout history demo",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		state, err := cluster.Read(c.Context())
		if err != nil {
			return err
		}
		if err := state.NoAccount(c.Context()); err != nil {
			return err
		}
		history := state.History()
		return printReport(c, asJSON, history, history.Screen())
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
