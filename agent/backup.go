package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

var errNoBackups = fault.Fail("the spec has no backup section").Hint("add backup.bucket; see docs/backup.md")

func backupCommand() *cobra.Command {
	var list bool
	command := &cobra.Command{
		Use:   "backup",
		Short: "Copy etcd and the PKI to S3 now",
		Long: `Backup copies etcd and the PKI to the spec's bucket, verifies the copy, and
prints its name. The oldest backups beyond backup.keep are deleted.`,
		Example: "  sudo agent backup\n  sudo agent backup --list",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			ctx := c.Context()
			e, _, err := openNode(c)
			if err != nil {
				return err
			}
			if e.Backups == nil {
				return errNoBackups
			}
			bucket := e.Backups.Bucket
			if list {
				entries, err := bucket.List(ctx, "")
				for _, entry := range entries {
					fmt.Fprintf(c.OutOrStdout(), "%s  %.1f MiB\n", redact.Controls(entry.Name()), float64(entry.Size)/(1<<20))
				}
				return err
			}
			if !state.RunsEtcd(e.View) {
				return fault.Fail("this node runs no etcd").Hint("run this on a control plane that has joined")
			}
			entry, err := e.Backups.Take(ctx)
			if err != nil {
				return err
			}
			fmt.Fprintf(c.OutOrStdout(), "%s is at %s\n", entry.Name(), bucket.URL(entry))
			return bucket.Prune(ctx, e.ClusterID, e.Spec.Backup.Keep, entry)
		},
	}
	command.Flags().BoolVar(&list, "list", false, "list the backups of every cluster ID, oldest first, and make none")
	return command
}
