package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/rollout"
)

func rolloutStatusCommand() *cobra.Command {
	var (
		wait, asJSON, all bool
		timeout           time.Duration
	)
	command := onCluster(&cobra.Command{
		Use:   "status CLUSTER",
		Short: "Show how far the published spec has come, and what each node runs",
		Long: `Status shows the rollout of the published spec: its stage, who has a turn, what
it waits for or what halted it, and each node's revision and versions. It exits
0 if the rollout is done, 3 if it is going or paused, and 1 if it has halted.`,
		Example: "  agent rollout status demo\n  agent rollout status demo --wait --timeout 1h --json",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		look := cluster.Status
		if wait {
			progress := c.OutOrStdout()
			if asJSON {
				progress = c.ErrOrStderr()
			}
			look = func(ctx context.Context) (rollout.Status, error) {
				return cluster.Wait(ctx, func(line string) { _, _ = fmt.Fprintln(progress, time.Now().Format(time.TimeOnly), line) })
			}
		}
		ctx := c.Context()
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		status, err := look(ctx)
		if err != nil {
			return err
		}
		switch err := printReport(c, asJSON, status, status.Screen(all)); {
		case err != nil || status.Phase == rendezvous.Done:
			return err
		case status.Phase == rendezvous.Halted:
			return exitFailed
		}
		return exitNotYet
	})
	command.PreRunE = func(c *cobra.Command, _ []string) error {
		if c.Flags().Changed("timeout") && (timeout <= 0 || !wait) {
			return usageError("--timeout takes a positive duration, and needs --wait")
		}
		return nil
	}
	command.Flags().BoolVar(&wait, "wait", false, "print progress until the rollout is done, halted or paused")
	command.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, and any progress to standard error")
	command.Flags().BoolVar(&all, "all", false, "list every instance, however many there are")
	return command
}
