package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/node/turn"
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
It refuses until every other control plane is terminated. A new control plane
restores the latest backup by itself, unless the spec has backup.restore: manual.

BACKUP is a name from "agent backup --list", or a cluster ID for its latest.
The default is the latest of this cluster ID. One that starts with / or ./ is
a file, such as the one that an upgrade leaves in a cluster without backups.`,
		Example: "  sudo agent restore\n  sudo agent restore 7f3a9c1e/20270115T060000Z\n  sudo agent restore " + etcd.LocalBackupPath + "\n  sudo agent restore --from-local",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if fromLocal && len(args) > 0 {
				return usageError("--from-local takes no backup")
			}
			ctx := c.Context()
			say := func(text string) { fmt.Fprintln(c.OutOrStdout(), redact.Controls(text)) }
			e, m, err := openNode(c)
			if err != nil {
				return err
			}
			release, err := lockMachine(ctx, c, m)
			if err != nil {
				return err
			}
			defer release()
			if err := restore(ctx, e, m, strings.Join(args, ""), fromLocal, say); err != nil {
				return err
			}
			if err := turn.Abandon(m); err != nil {
				return err
			}
			say("starting the control plane")
			// A restart also drops what the daemon has cached of the cluster as it was.
			if err := m.Units.Restart(ctx, host.AgentUnit); err != nil {
				return err
			}
			release()
			return awaitRevival(ctx, e, timeout, say)
		},
	}
	command.Flags().BoolVar(&fromLocal, "from-local", false, "revive this control plane, which has lost quorum, from its own data")
	command.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait for the API server")
	return command
}

// restore puts the cluster's data on this node. The daemon then builds the control plane around it.
func restore(ctx context.Context, e *steps.Env, m *host.Machine, name string, fromLocal bool, say func(string)) error {
	fromFile := filepath.IsAbs(name) || strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../")
	switch {
	case !e.ControlPlane():
		return fault.Fail("this node is a worker").Hint("run this on a control plane")
	case e.Adopted:
		return fault.Fail("this control plane was adopted, so the agent won't rebuild it").Hint("restore a backup on a new instance")
	case e.Backups == nil && !fromLocal && !fromFile:
		if m.Exists(etcd.LocalBackupPath) {
			return errNoBackups.Hint("this disk has one from before the last upgrade: agent restore %s", etcd.LocalBackupPath)
		}
		return errNoBackups
	}
	r, err := newRestore(ctx, e, m, say)
	if err != nil {
		return err
	}
	hasQuorum := func(ctx context.Context) bool {
		client, err := etcd.New(m, e.Instance.PrivateIP)
		return err == nil && client.Healthy(ctx, e.Instance.PrivateIP) == nil
	}
	switch {
	case fromLocal:
		return r.FromLocal(ctx, hasQuorum)
	case fromFile:
		if name, err = filepath.Abs(name); err != nil {
			return err
		}
		return r.FromFile(ctx, name, hasQuorum)
	}
	return r.FromBucket(ctx, e.Backups.Bucket, name)
}

func awaitRevival(ctx context.Context, e *steps.Env, timeout time.Duration, say func(string)) error {
	var lacking error
	err := wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, timeout, false, func(ctx context.Context) (bool, error) {
		if lacking = fault.Wait("the control plane is still being rebuilt"); state.HasJoined(e.View) {
			_, lacking = e.Kube.Raw(ctx, "/readyz")
		}
		return lacking == nil, nil
	})
	if err != nil {
		say(fmt.Sprintf("The data is restored, and the daemon carries on: %v\n  see: agent status --wait", lacking))
		return exitNotYet
	}
	say("Restored. Workers reconnect by themselves; see: agent fleet")
	return nil
}
