package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/rollout"
)

func rolloutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollout",
		Short: "Follow, pause, resume or undo a rollout, or reboot the nodes in turn",
		Long: `A rollout takes a cluster from one published spec to the next, a node at a time.
These commands ask only SSM and EC2, so they need no access to Kubernetes.`,
		Example: "  agent publish cluster.yaml && agent rollout status demo --wait",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError("agent rollout needs a command, such as status")
		},
	}
	command.AddCommand(rolloutStatusCommand(), historyCommand(), pauseCommand(), resumeCommand(), undoCommand(), rebootCommand())
	return command
}

// onCluster completes a command whose one argument names a cluster in AWS.
func onCluster(command *cobra.Command, run func(*cobra.Command, *rollout.Cluster) error) *cobra.Command {
	var prefix, region string
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(c *cobra.Command, args []string) error {
		name := args[0]
		if err := errors.Join(refuseEmpty(c, "prefix"), rendezvous.CheckPrefix(cmp.Or(prefix, rendezvous.DefaultPrefix(name)))); err != nil {
			return usageError("%w", err)
		}
		if name == "" {
			return usageError("the cluster's name is empty")
		}
		session, err := aws.OnLaptop(c.Context(), region)
		if err != nil {
			return err
		}
		store := rendezvous.New(ssm.New(session), cmp.Or(prefix, rendezvous.DefaultPrefix(name)))
		return run(c, &rollout.Cluster{Name: name, Store: store, EC2: ec2.New(session), Flags: placeFlags(prefix, region)})
	}
	command.Flags().StringVar(&prefix, "prefix", "", "the cluster's path in SSM (default /nodeboot/CLUSTER)")
	command.Flags().StringVar(&region, "region", "", "the AWS region (default from the environment or profile)")
	return command
}

// placeFlags returns those of --prefix and --region that were given. Without them, a suggested command might
// reach another cluster of the same name.
func placeFlags(prefix, region string) (flags []string) {
	if prefix != "" {
		flags = append(flags, "--prefix", prefix)
	}
	if region != "" {
		flags = append(flags, "--region", region)
	}
	return flags
}

// refuseEmpty keeps an unset variable in a script from standing for a flag's default, such as every profile.
func refuseEmpty(c *cobra.Command, name string) error {
	if flag := c.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
		return usageError("--%s is empty", name)
	}
	return nil
}

// printReport prints a report as JSON, or else its screen.
func printReport[R rollout.Status | rollout.History](c *cobra.Command, asJSON bool, report R, screen string) error {
	if !asJSON {
		_, err := fmt.Fprint(c.OutOrStdout(), screen)
		return err
	}
	encoder := json.NewEncoder(c.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
