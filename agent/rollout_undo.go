package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/cluster/publish"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/report/rollout"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/validate"
)

func undoCommand() *cobra.Command {
	var to string
	var yes bool
	command := onCluster(&cobra.Command{
		Use:   "undo CLUSTER",
		Short: "Publish an earlier revision again",
		Long: `Undo publishes the last revision that completed, or the completed one before it
if that is the published one. It refuses and asks as publish does, and never
goes back a minor version of Kubernetes. If Terraform stores the spec, make the
same change there, or its next apply puts the spec back.`,
		Example: "  agent rollout undo demo && agent rollout status demo --wait\n  agent rollout undo demo --to-revision 7f3a",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error { return undo(c, cluster, to, yes) })
	command.Flags().StringVar(&to, "to-revision", "", "the revision's name, or the start of it")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask")
	command.PreRunE = func(c *cobra.Command, _ []string) error { return refuseEmpty(c, "to-revision") }
	return command
}

func undo(c *cobra.Command, cluster *rollout.Cluster, to string, yes bool) error {
	ctx := c.Context()
	state, err := cluster.Read(ctx)
	if err != nil {
		return err
	}
	if err := state.NoAccount(ctx); err != nil {
		return err
	}
	if to == "" {
		to, err = state.Previous()
	} else {
		to, err = state.Resolve(to)
	}
	if err != nil {
		return err
	}
	if to == state.Revision() {
		_, err := fmt.Fprintf(c.OutOrStdout(), "Revision %s is the published one already.\n", to)
		return err
	}
	text, err := state.Text(ctx, to)
	if err != nil {
		return err
	}
	if text = state.Published.Facts.With(text); revision.Name(text) == state.Revision() {
		return fault.Fail("revision %s has the published spec, and differs only in what Terraform made: irsa, or the certificate's names", to).
			Hint("undo that change in Terraform")
	} else if name := revision.Name(text); name != to {
		warn(c, fmt.Sprintf("what Terraform made has changed since revision %s, and stays as it is now; that gives revision %s", to, name))
		to = name
	}
	next, err := openForUndo(c, state, to, text)
	if err != nil {
		return err
	}
	risks, err := reviewUndo(ctx, cluster, state, next)
	if err != nil {
		return err
	}
	for _, risk := range risks {
		warn(c, risk)
	}
	if len(risks) > 0 && !yes && !acceptsRisks(c) {
		return errNotPublished
	}
	if _, err := cluster.Store.PublishSpec(ctx, text, ""); err != nil {
		return err
	}
	owner := "If Terraform stores this spec, make"
	if state.Published.Infrastructure != "" {
		owner = "Terraform made this cluster, so make"
	}
	_, err = fmt.Fprintf(c.OutOrStdout(), `Published revision %s again. To follow it: agent rollout status %s --wait
%s the same change there,
or its next apply will put the spec back. To print this one: agent spec %[2]s
`, to, cluster.Args(), owner)
	return err
}

// openForUndo validates a revision as publish would, unless the control planes run it. Going back to
// that one must work even if it breaks a rule that is newer than it is.
func openForUndo(c *cobra.Command, state rollout.State, name string, text []byte) (*spec.Cluster, error) {
	place := "revision " + name
	if name == state.Account.ControlPlanes.Revision {
		next, _, err := spec.Open(place, text)
		return next, err
	}
	next, err := validate.Spec(place, text)
	if err != nil {
		return nil, err
	}
	return next, checkPatches(c, place, text, downloader(next))
}

// reviewUndo holds the fields that can't change against the revision in force, and not against the
// published one, which may be to blame for changing them.
func reviewUndo(ctx context.Context, cluster *rollout.Cluster, state rollout.State, next *spec.Cluster) (risks []string, err error) {
	if err := state.RefuseDowngrade(next); err != nil {
		return nil, err
	}
	old, _, _ := spec.Open("the published spec", state.Published.Text) // one that is unusable can only be replaced
	text, err := state.Text(ctx, state.Account.ControlPlanes.Revision)
	if err != nil && !fault.Failed(err) {
		return nil, err
	}
	if inForce, _, err := spec.Open("the revision in force", text); err == nil {
		if err := spec.Immutable(inForce, next); err != nil {
			return nil, err
		}
		if old == nil || spec.Immutable(old, next) != nil {
			old = inForce
		}
	}
	return publish.Change{Old: old, New: next, Instances: cluster.EC2.Cluster}.Review(ctx)
}
