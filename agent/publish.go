package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/publish"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func publishCommand() *cobra.Command {
	var prefix, region string
	var newCluster, yes bool
	command := &cobra.Command{
		Use:   "publish FILE",
		Short: "Validate a spec, and store it in SSM",
		Long: `Publish validates a spec, and stores its text in SSM, where nodes read it.
If the spec patches an add-on, it downloads that manifest and tries the patches.
It refuses a change that a running cluster can't take, such as the pod range,
and one that leaves an instance without its profile. It asks before a change
that evicts pods or strands nodes: a new NoExecute taint, or --new-cluster.`,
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
			if err := checkPatches(c, args[0], text, downloader(next)); err != nil {
				return err
			}
			session, err := aws.OnLaptop(ctx, region)
			if err != nil {
				return err
			}
			store := rendezvous.New(ssm.New(session), cmp.Or(prefix, rendezvous.DefaultPrefix(next.Name)))
			old, exists, err := publishedSpec(ctx, store, newCluster)
			if err != nil {
				return err
			}
			if exists && old == nil && !newCluster {
				c.PrintErrln("warning: the spec in SSM is unusable, so the change was not checked against it")
			}
			risks, err := publish.Change{Old: old, New: next, NewCluster: newCluster && exists, Instances: ec2.New(session).Cluster}.Review(ctx)
			if err != nil {
				return err
			}
			for _, risk := range risks {
				c.PrintErrln("warning: " + redact.Controls(risk))
			}
			if len(risks) > 0 && !yes && (!canAsk(c) || !confirmed(c, "Publish anyway?")) {
				return fault.Fail("nothing was published").Hint("if this is what you want, pass --yes")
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
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	command.Flags().StringVar(&prefix, "prefix", "", "the path in SSM (default /nodeboot/NAME)")
	command.Flags().StringVar(&region, "region", "", "the AWS region (default from the environment or profile)")
	return command
}

// canAsk keeps a pipeline, whose standard input may stay open, from waiting for an answer.
func canAsk(c *cobra.Command) bool {
	file, isFile := c.InOrStdin().(*os.File)
	return !isFile || term.IsTerminal(int(file.Fd()))
}

// publishedSpec returns the spec in SSM. It returns nil for one that exists but is broken, so that it
// can be replaced.
func publishedSpec(ctx context.Context, store *rendezvous.Store, newCluster bool) (c *spec.Cluster, exists bool, err error) {
	published, err := store.ReadSpec(ctx, rendezvous.Spec{})
	switch {
	case errors.Is(err, rendezvous.ErrNoSpec):
		return nil, false, nil
	case err == nil:
		c, _, _ = spec.Open("the published spec", published.Text)
		return c, true, nil
	case fault.Failed(err) && (published.ID != "" || newCluster) || errors.Is(err, rendezvous.ErrPartial):
		// A damaged ID is replaced only by --new-cluster.
		return nil, true, nil
	}
	return nil, false, err
}
