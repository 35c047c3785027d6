package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/rollout"
)

const requestExits = `

It waits up to 30 seconds for the steward, and exits 0 if that took the request,
1 if it was refused, and 3 if it is stored for a steward to take later.`

func pauseCommand() *cobra.Command {
	return onCluster(&cobra.Command{
		Use:   "pause CLUSTER",
		Short: "Give no node a turn until resume",
		Long: `Pause holds the present rollout, and that of any spec published later, until
resume. A node that has a turn finishes it.` + requestExits,
		Example: "  agent rollout pause demo",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		return ask(c, cluster, rendezvous.VerbPause, "")
	})
}

func resumeCommand() *cobra.Command {
	return onCluster(&cobra.Command{
		Use:   "resume CLUSTER",
		Short: "Go on with a paused rollout, or try a halted one again",
		Long: `Resume prints what the rollout waits for, and accepts that: a pause, a revision
under rollout.mode: manual, or differences that need a restart. It starts a
halted rollout afresh.` + requestExits,
		Example: "  agent rollout resume demo",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		return ask(c, cluster, rendezvous.VerbResume, "")
	})
}

func rebootCommand() *cobra.Command {
	var profile string
	command := onCluster(&cobra.Command{
		Use:   "reboot CLUSTER",
		Short: "Drain and reboot each node in turn",
		Long: `Reboot starts a rollout that drains and reboots each node in turn, such as for a
new kernel. It is refused while another rollout is unfinished, and a new revision
ends it.` + requestExits,
		Example: "  agent rollout reboot demo --profile worker && agent rollout status demo --wait",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		return ask(c, cluster, rendezvous.VerbReboot, profile)
	})
	command.Flags().StringVar(&profile, "profile", "", "reboot only the nodes of this profile of the spec")
	command.PreRunE = func(c *cobra.Command, _ []string) error { return refuseEmpty(c, "profile") }
	return command
}

func ask(c *cobra.Command, cluster *rollout.Cluster, verb rendezvous.Verb, profile string) error {
	err := cluster.Ask(c.Context(), verb, profile, func(text string) { _, _ = fmt.Fprint(c.OutOrStdout(), text) })
	if errors.Is(err, rollout.ErrNotTaken) {
		c.PrintErrf("%v\n  see: agent fleet %s\n", err, cluster.Args())
		return exitNotYet
	}
	return err
}
