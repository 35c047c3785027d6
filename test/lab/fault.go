package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

func faultCommand(w *workspace) *cobra.Command {
	var change supervisor.FaultChange
	cmd := &cobra.Command{
		Use:   "fault KIND TARGET",
		Short: "Make something go wrong, or lift that fault",
		Long: `Make something go wrong, or lift that fault.

  outage SERVICE     aws, ssm, ec2, s3, autoscaling, sts, imds, registry, mirror, git, issuer, dns or balancer
  deny ACTION        IAM refuses an action, such as ssm:GetParameters or ec2:*
  throttle ACTION    AWS says that the rate is exceeded
  lost-reply ACTION  the call takes effect, and the connection drops
  skew DURATION      AWS's clock is that far ahead, and it refuses signatures
  disrupt ZONE       DescribeInstances fails unless it names instances of other zones by ID
  withhold TEXT      the registry lacks images whose name has TEXT
  corrupt TEXT       the mirror changes a byte of files whose path has TEXT
  cut TEXT           the mirror sends only half of them
  block PORT         TCP packets from nodes to the port are dropped
  block-udp PORT     UDP packets to the port are dropped; with --node, those that it sends or receives`,
		Example: "  lab fault deny ssm:GetParameters --node worker-1\n  lab fault deny ssm:GetParameters --node worker-1 --lift",
		Args:    cobra.ExactArgs(2),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) error {
			change.Fault.Kind, change.Fault.Target = faults.Kind(args[0]), args[1]
			return supervisor.Do(s.Client, "Fault", change)
		}),
	}
	cmd.Flags().StringVar(&change.Fault.Node, "node", "", "affect only this node, which may be launched later")
	cmd.Flags().IntVar(&change.Fault.Count, "count", 0, "affect only this many requests")
	cmd.Flags().BoolVar(&change.Lift, "lift", false, "end the fault")
	return cmd
}
