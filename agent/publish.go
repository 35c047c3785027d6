package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/revision"
)

func publishCommand() *cobra.Command {
	var flags publishFlags
	var yes bool
	command := &cobra.Command{
		Use:   "publish FILE",
		Short: "Validate a spec, and store it in SSM",
		Long: `Publish validates a spec, and stores its text in SSM, which starts a rollout.
If the spec patches an add-on, it downloads that manifest and tries the patches.
It refuses a change that a running cluster can't take, such as the pod range or
two minor versions at once, and one that leaves an instance without its profile.
It asks before a change that evicts pods or strands nodes: a new NoExecute
taint, or --new-cluster. If SSM has lost the ID of a cluster that has instances,
--id puts it back.`,
		Example: "  agent publish cluster.yaml\n  agent publish cluster.yaml --new-cluster --region eu-west-1",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			p, err := flags.propose(c, args[0])
			if err != nil {
				return err
			}
			risky, err := p.review(c)
			if err != nil {
				return err
			}
			if risky && !yes && !acceptsRisks(c) {
				return errNotPublished
			}
			id := flags.id
			if flags.newCluster {
				id = rendezvous.NewID()
			}
			if id, err = p.store.PublishSpec(c.Context(), p.text, id); err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "Published %s to %s in %s. Its cluster ID is %s.\nThis is revision %s. To follow it: %s\n",
				p.New.Name, p.store.Prefix(), p.awsRegion, redact.Controls(id), revision.Name(p.text), flags.follow(p.New.Name))
			return err
		},
	}
	flags.register(command)
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	return command
}

var errNotPublished = fault.Fail("nothing was published").Hint("if this is what you want, pass --yes")

// acceptsRisks asks whether to publish in spite of the risks that have just been printed.
func acceptsRisks(c *cobra.Command) bool { return canAsk(c) && confirmed(c, "Publish anyway?") }
