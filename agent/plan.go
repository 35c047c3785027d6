package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/plan"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/steps"
)

func planCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plan",
		Short: "Show how this node differs from the spec, and change nothing",
		Long: `Plan shows how this node differs from the published spec, with diffs. It changes nothing.
It exits 0 if there is no difference, and 3 if there is.`,
		Example: "  sudo agent plan",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			n, err := findNode(c)
			if err != nil {
				return err
			}
			answer, err := n.published(c.Context())
			if err != nil {
				return err
			}
			p := makePlan(c.Context(), n.env(answer))
			printPlan(c, p)
			return verdict(p)
		},
	}
}

// makePlan checks every step once. The steward's steps count on the control plane that holds the
// Lease, and on any control plane while nobody does, as before an adoption.
func makePlan(ctx context.Context, e *steps.Env) plan.Plan {
	p := plan.Plan{Adopted: e.Adopted, Node: engine.Plan(ctx, e.View, steps.Node(e))}
	if e.ControlPlane() {
		if holder, err := e.Kube.Steward(ctx); err == nil && (holder == "" || holder == e.Instance.ID) {
			p.Steward = engine.Plan(ctx, e.View, steps.Steward(e, planned(ctx, e)))
		}
	}
	return p
}

// planned returns what the steward's steps will follow once the rollout has reached e's spec.
func planned(ctx context.Context, e *steps.Env) rollout.Following {
	state, _, _ := rollout.Load(ctx, e.Kube) // without it, kubeadm's objects are left out
	return state.Following(func(string) *spec.Cluster { return e.Spec })
}

func printPlan(c *cobra.Command, p plan.Plan) {
	fmt.Fprint(c.OutOrStdout(), printable(p.String()))
}

// verdict returns a plan's exit code, or nil if the plan is clean.
func verdict(p plan.Plan) error {
	switch {
	case p.Failed():
		return exitFailed
	case !p.Clean():
		return exitNotYet
	}
	return nil
}
