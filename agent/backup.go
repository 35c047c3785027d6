package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/report/redact"
)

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
			n, m, err := openNode(ctx)
			if err != nil {
				return err
			}
			bucket, err := n.Bucket()
			if err != nil {
				return err
			}
			if list {
				entries, err := bucket.List(ctx, "")
				for _, e := range entries {
					fmt.Fprintf(c.OutOrStdout(), "%s  %.1f MiB\n", redact.Controls(e.Name()), float64(e.Size)/(1<<20))
				}
				return err
			}
			entry, err := n.Backup(ctx, m)
			if err != nil {
				return err
			}
			fmt.Fprintf(c.OutOrStdout(), "%s is at %s\n", entry.Name(), bucket.URL(entry))
			return bucket.Prune(ctx, n.ClusterID, n.Spec.Backup.Keep, entry)
		},
	}
	command.Flags().BoolVar(&list, "list", false, "list the backups of every cluster ID, oldest first, and make none")
	return command
}
