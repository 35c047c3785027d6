package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

func fleetCommand() *cobra.Command {
	var (
		query        fleet.Query
		region       string
		wait, asJSON bool
		timeout      time.Duration
	)
	command := &cobra.Command{
		Use:   "fleet [CLUSTER]",
		Short: "Show how far each instance of a cluster has got",
		Long: `Fleet shows every instance of a cluster, or of all clusters in the region, with
its profile, step and trouble. It asks only EC2, so it works before Kubernetes does.
It exits 0 if every running instance is ready, 1 if one has failed, and else 3.`,
		Example: "  agent fleet demo\n  agent fleet demo --wait --count 3 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			if query.Count < 1 || timeout <= 0 {
				return usageError("--count and --timeout must be above zero")
			}
			if len(args) > 0 {
				query.Cluster = args[0]
			}
			if wait {
				query.Wait = timeout
			}
			session, err := aws.OnLaptop(c.Context(), region)
			if err != nil {
				return err
			}
			report, err := query.Run(c.Context(), ec2.New(session))
			if err != nil {
				return err
			}
			if asJSON {
				err = report.WriteJSON(c.OutOrStdout())
			} else {
				_, err = fmt.Fprint(c.OutOrStdout(), report)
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
	command.Flags().BoolVar(&wait, "wait", false, "wait until all are ready, or one has failed")
	command.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "how long --wait waits")
	command.Flags().IntVar(&query.Count, "count", 1, "the least number of instances that must be ready")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().StringVar(&region, "region", "", "the AWS region (default from the environment or profile)")
	return command
}
