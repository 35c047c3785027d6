package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func publishCommand() *cobra.Command {
	var prefix, region string
	var newCluster bool
	command := &cobra.Command{
		Use:   "publish FILE",
		Short: "Validate a spec, and store it in SSM",
		Long: `Publish validates a spec, and stores its text in SSM, where nodes read it.
It refuses a change that a running cluster can't take, such as the pod range.`,
		Example: "  agent publish cluster.yaml\n  agent publish cluster.yaml --new-cluster --region eu-west-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			ctx := c.Context()
			if c.Flags().Changed("prefix") {
				if err := rendezvous.CheckPrefix(prefix); err != nil {
					return usageError("%w", err)
				}
			}
			next, text, err := readSpec(args[0])
			if err != nil {
				return err
			}
			session, err := aws.OnLaptop(ctx, region)
			if err != nil {
				return err
			}
			store := rendezvous.New(ssm.New(session), cmp.Or(prefix, rendezvous.DefaultPrefix(next.Name)))
			if !newCluster {
				if err := checkChange(ctx, store, next, c.ErrOrStderr()); err != nil {
					return err
				}
			}
			id, err := store.PublishSpec(ctx, text, newCluster)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "Published %s to %s in %s. Its cluster ID is %s.\n",
				next.Name, store.Prefix(), session.Config.Region, redact.Controls(id))
			return err
		},
	}
	command.Flags().BoolVar(&newCluster, "new-cluster", false, "replace the cluster ID, so that new instances start a new cluster")
	command.Flags().StringVar(&prefix, "prefix", "", "the path in SSM (default /nodeboot/NAME)")
	command.Flags().StringVar(&region, "region", "", "the AWS region (default from the environment or profile)")
	return command
}

// checkChange compares next with the published spec. One that is broken must stay replaceable.
func checkChange(ctx context.Context, store *rendezvous.Store, next *spec.Cluster, warnings io.Writer) error {
	published, err := store.ReadSpec(ctx, rendezvous.Spec{})
	switch {
	case errors.Is(err, rendezvous.ErrNoSpec):
		return nil
	case err == nil:
		if old, err := spec.Parse("the published spec", published.Text); err == nil {
			return spec.Immutable(old, next)
		}
	case published.ID == "" || !fault.Failed(err) && !errors.Is(err, rendezvous.ErrPartial):
		return err
	}
	_, err = fmt.Fprintln(warnings, "warning: the spec in SSM is unusable, so the change was not checked against it")
	return err
}
