package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/daemon"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/internal/node/kubeconfig"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

func resetCommand() *cobra.Command {
	var yes, force bool
	command := &cobra.Command{
		Use:   "reset",
		Short: "Take this node out of its cluster",
		Long: `Reset stops the daemon, the kubelet and every pod, without draining. A control
plane leaves etcd first. It refuses the last control plane, one whose leaving would
cost etcd its quorum, and a node that the agent did not build, unless forced.

If the cluster goes on without this control plane, its keys, credentials and etcd
data are deleted. Otherwise they may be the only copy, and are moved to set-aside/.

The node joins again when the daemon next starts, as it does at boot.`,
		Example: "  sudo agent reset\n  sudo agent reset --yes && sudo systemctl start nodeboot",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			m, err := localMachine()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(c.Context(), 10*time.Second)
			defer cancel()
			self, err := imds.New("").Identity(ctx)
			if err != nil {
				return err
			}
			if !yes && !confirmed(c, fmt.Sprintf("Stop every pod on %s, and take it out of its cluster?", self.ID)) {
				return fault.Fail("nothing was changed").Hint("answer yes, or pass --yes")
			}
			joiner := &join.Joiner{Instance: self.ID, Network: &join.Direct{}, StopPods: join.RemovePods}
			joiner.Address = self.PrivateIP
			return reset(c, m, joiner, force)
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	command.Flags().BoolVar(&force, "force", false, "go on even if that ends the cluster")
	return command
}

func reset(c *cobra.Command, m *host.Machine, joiner *join.Joiner, force bool) error {
	ctx, cancel := context.WithTimeout(c.Context(), 5*time.Minute)
	defer cancel()
	agent, err := m.Unit(ctx, host.AgentUnit)
	if err == nil && agent.Started() {
		err = m.Units.Stop(ctx, host.AgentUnit) // or the daemon would join again at once
	}
	if err != nil {
		return err
	}
	release, err := lockMachine(ctx, c, m)
	if err != nil {
		return err
	}
	defer release()

	// This may be the last voter, and the next control plane then restores the newest backup.
	if lastBackup, _ := m.Unit(ctx, backup.ShutdownUnit); force && lastBackup.Started() {
		_ = m.Units.Restart(ctx, backup.ShutdownUnit) // if it fails, the data is still set aside
	}
	kubeconfigs := kubeconfig.Revoke(m.View()) // it needs admin.conf, which the reset takes away
	result, err := joiner.Reset(ctx, m, force)
	if fault.Failed(err) && agent.Started() {
		return errors.Join(err, m.Units.Start(ctx, host.AgentUnit)) // a refusal leaves all as it was
	}
	if err == nil {
		err = errors.Join(daemon.Forget(m), turn.Forget(m), m.Remove(identity.SavedPath))
	}
	if err == nil && len(kubeconfigs.Changes) > 0 {
		err = kubeconfigs.Apply.Run(ctx, m)
	}
	if err != nil {
		return err
	}
	printReset(c.OutOrStdout(), result, join.SetAside(m), m.Exists(etcd.LocalBackupPath))
	return nil
}

func printReset(out io.Writer, result join.ResetResult, kept []string, hasBackup bool) {
	fmt.Fprintln(out, "This machine is no longer a node.")
	heading := "Its files, with any keys and etcd data, stay in these directories until you delete them:"
	if result.Erased {
		fmt.Fprintln(out, "The cluster goes on without it, so its keys, credentials and etcd data were deleted.")
		heading = "These are kept, because they may be the only copy of data that was set aside earlier, or of another cluster's keys:"
	}
	if len(kept) > 0 {
		fmt.Fprintln(out, redact.Controls(heading+"\n  "+strings.Join(kept, "\n  ")))
	}
	if hasBackup {
		fmt.Fprintln(out, "The backup from before the last upgrade stays, with the CA keys and every Secret:", etcd.LocalBackupPath)
	}
	if result.Leftover != "" {
		fmt.Fprintln(out, "Before it joins again, run on a control plane: kubectl delete node", redact.Controls(result.Leftover))
	}
	fmt.Fprintln(out, "To join again: systemctl start nodeboot")
}
