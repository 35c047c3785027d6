package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/status"
)

func statusCommand() *cobra.Command {
	var (
		options status.Options
		wait    string
		timeout time.Duration
	)
	c := &cobra.Command{
		Use:   "status",
		Short: "Show each step, its time, and what is awaited or wrong",
		Long: `Show each step, its time, and what is awaited or wrong. It needs no root.

It exits 0 if the node is ready, 1 if a step has failed, and 3 if it is not
there yet. Only --wait=gitops also wants the root Application Synced and Healthy.`,
		Example: `  agent status
  agent status --watch
  agent status --wait=gitops --timeout 10m --json`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			options.Wait = status.Goal(wait)
			switch {
			case wait != "" && options.Wait != status.NodeReady && options.Wait != status.GitOps:
				return usageError("--wait takes node or gitops, not %q", wait)
			case timeout < 0 || timeout > 0 && wait == "" && !options.Watch:
				return usageError("--timeout takes a positive duration, and needs --wait or --watch")
			}
			ctx := c.Context()
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, timeout)
				defer cancel()
			}
			switch state, err := status.Show(ctx, host.Local().View(), c.OutOrStdout(), options); {
			case err != nil || state == status.Ready:
				return err
			case state == status.Failed:
				return exitFailed
			}
			return exitNotYet
		},
	}
	flags := c.Flags()
	flags.BoolVar(&options.JSON, "json", false, "print JSON")
	flags.BoolVar(&options.Timeline, "timeline", false, "draw the steps as bars from kernel boot")
	flags.BoolVar(&options.Watch, "watch", false, "keep the display up to date")
	flags.StringVar(&wait, "wait", "", "wait for a `goal`: node, or gitops on a control plane")
	flags.Lookup("wait").NoOptDefVal = string(status.NodeReady)
	flags.DurationVar(&timeout, "timeout", 0, "stop waiting or watching after this long")
	c.MarkFlagsMutuallyExclusive("json", "timeline")
	return c
}
