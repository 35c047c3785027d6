package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

func fleetCommand() *cobra.Command {
	var (
		query             fleet.Query
		region            string
		wait, asJSON, all bool
		timeout           time.Duration
	)
	command := &cobra.Command{
		Use:   "fleet [CLUSTER]",
		Short: "Show whether a cluster is healthy, and each of its nodes ready",
		Long: `Fleet shows the health of a cluster, or of each cluster in the region, and then
its nodes, grouped by their trouble. It asks only EC2 and SSM, so it works while
Kubernetes doesn't. It exits 0 if every running instance is ready and no cluster
is unhealthy, 1 if an instance has failed, and else 3.`,
		Example: "  agent fleet demo\n  agent fleet demo --wait --count 3 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if query.Count < 1 || timeout <= 0 {
				return usageError("--count and --timeout must be above zero")
			}
			if len(args) > 0 {
				query.Cluster = args[0]
			}
			if c.Flags().Changed("prefix") {
				if query.Cluster == "" {
					return usageError("--prefix belongs to one cluster, so name that cluster")
				}
				if err := rendezvous.CheckPrefix(query.Prefix); err != nil {
					return usageError("%w", err)
				}
			}
			if wait {
				query.Wait = timeout
			}
			session, err := aws.OnLaptop(c.Context(), region)
			if err != nil {
				return err
			}
			report, err := query.Run(c.Context(), ec2.New(session), ssm.New(session))
			if err != nil {
				return err
			}
			if asJSON {
				err = report.WriteJSON(c.OutOrStdout())
			} else {
				_, err = fmt.Fprint(c.OutOrStdout(), report.Screen(all))
			}
			switch {
			case err != nil || report.State == ec2.StatusReady:
				return err
			case report.State == ec2.StatusFailed:
				return exitFailed
			}
			return exitNotYet
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait until the cluster is healthy and all are ready, or one has failed")
	command.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "how long --wait waits")
	command.Flags().IntVar(&query.Count, "count", 1, "the least number of instances that must be ready")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&all, "all", false, "list every instance, however many there are")
	command.Flags().StringVar(&query.Prefix, "prefix", "", "the cluster's path in SSM (default /nodeboot/CLUSTER)")
	command.Flags().StringVar(&region, "region", "", "the AWS region (default from the environment or profile)")
	return command
}
