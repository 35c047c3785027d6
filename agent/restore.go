package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/steps"
)

func restoreCommand() *cobra.Command {
	var fromLocal bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "restore [BACKUP]",
		Short: "Bring the cluster back on this control plane",
		Long: `Restore makes this instance the one control plane of the cluster in a backup.
It refuses until every other control plane is terminated.

BACKUP is a name from "agent backup --list", or a cluster ID for its latest.
The default is the latest of this cluster ID.`,
		Example: "  sudo agent restore\n  sudo agent restore 7f3a9c1e/20270115T060000Z\n  sudo agent restore --from-local",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if fromLocal && len(args) > 0 {
				return usageError("--from-local takes no backup")
			}
			ctx := c.Context()
			say := func(text string) { fmt.Fprintln(c.OutOrStdout(), redact.Controls(text)) }
			n, m, err := openNode(ctx)
			if err != nil {
				return err
			}
			release, err := awaitLock(ctx, m.ChangeLock())
			if err != nil {
				return err
			}
			defer release()
			if err := n.Restore(ctx, m, strings.Join(args, ""), fromLocal, say); err != nil {
				return err
			}
			say("starting the control plane")
			// A restart also drops what the daemon has cached of the cluster as it was.
			if err := m.Units.Restart(ctx, "nodeboot.service"); err != nil {
				return err
			}
			release()
			return awaitRevival(ctx, n, timeout, say)
		},
	}
	command.Flags().BoolVar(&fromLocal, "from-local", false, "revive this control plane, which has lost quorum, from its own data")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait for the API server")
	return command
}

func awaitRevival(ctx context.Context, n *steps.Node, timeout time.Duration, say func(string)) error {
	var lacking error
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, timeout, false, func(ctx context.Context) (bool, error) {
		lacking = n.AwaitsRevival(ctx)
		return lacking == nil, nil
	})
	if err != nil {
		say(fmt.Sprintf("The data is restored, and the daemon carries on: %v\n  see: agent status --wait", lacking))
		return exitNotYet
	}
	say("Restored. Workers find their way back unaided; see: agent fleet")
	return nil
}
