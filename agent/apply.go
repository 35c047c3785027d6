package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/cluster/rollout"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/plan"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/node/turn"
	"github.com/nodeboot/nodeboot/internal/report/diagnose"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/steps"
)

func applyCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "apply",
		Short: "Make the changes that plan shows, restarts included",
		Long: `Apply makes the changes that plan shows, also those that the daemon holds back
because they restart containerd, the kubelet or a static pod. It doesn't wait
for the node's turn in a rollout, doesn't drain, and never changes the version
of Kubernetes. If the node isn't healthy afterwards, it goes back.
It exits 0 when nothing is left to change, and the node is healthy.`,
		Example: "  sudo agent apply",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeoutCause(c.Context(), timeout,
				fault.Fail("not done after %v", timeout).Hint("see what is awaited: agent status"))
			defer cancel()
			return apply(ctx, c)
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "give up after this long")
	return command
}

func apply(ctx context.Context, c *cobra.Command) error {
	n, err := findNode(c)
	if err != nil {
		return err
	}
	answer, err := n.published(ctx)
	if err != nil {
		return err
	}
	e, m := n.env(answer), n.machine
	ownPlan := func(ctx context.Context) plan.Plan {
		p := makePlan(ctx, e).OwnResult()
		if len(p.Steward) > 0 && !addonsMayFollow(ctx, e, answer) {
			p.Steward = nil
		}
		return p
	}
	p := ownPlan(ctx)
	printPlan(c, p)
	turned, err := takeTurn(ctx, c, n, answer, p)
	if err != nil {
		return err
	}
	if turned {
		p = ownPlan(ctx)
	}
	todo := p.Applicable()
	if len(todo) > 0 {
		if err := converge(ctx, c, m, todo); err != nil {
			return err
		}
	} else if !turned && (!p.Waiting() || !state.HasJoined(m)) {
		return verdict(p)
	}

	// What was restarted needs a moment to come back, and a rolling apply must not go on before it has.
	err = wait.PollUntilContextTimeout(ctx, time.Second, settleTimeout, true, func(ctx context.Context) (bool, error) {
		if now := ownPlan(ctx); ctx.Err() == nil { // a plan that timed out would show only the timeout
			p = now
		}
		return !p.Waiting(), nil
	})
	if err != nil || !p.Clean() {
		fmt.Fprintln(c.OutOrStdout(), "\nStill open:")
		printPlan(c, p)
		return cmp.Or[error](verdict(p), exitNotYet)
	}
	fmt.Fprintln(c.OutOrStdout(), "Applied.")
	return nil
}

// addonsMayFollow is false while the add-ons have yet to get the revision. The rollout gives it to them.
func addonsMayFollow(ctx context.Context, e *steps.Env, answer identity.Answer) bool {
	s, _, err := rollout.Load(ctx, e.Kube)
	return err == nil && (s.Addons == "" || s.Addons == answer.Revision().Name() || e.Spec.Reconcile.Mode == spec.Report)
}

// takeTurn has the daemon take a turn, which can go back, if the node is to get another revision or restart
// something. It reports whether there was a turn. With no daemon, it only puts the revision in force.
func takeTurn(ctx context.Context, c *cobra.Command, n thisNode, answer identity.Answer, p plan.Plan) (bool, error) {
	name := answer.Revision().Name()
	if !state.HasJoined(n.machine) || name == n.answer.Revision().Name() && !p.Restarts() {
		return false, nil
	}
	if release, err := n.machine.LockDaemon(); err == nil { // there is no daemon
		release()
		return false, turn.Hold(ctx, n.machine, answer.Held())
	}
	say := func(stage string) { c.PrintErrln(printable("revision " + name + ": " + stage)) }
	return true, turn.TakeByHand(ctx, n.machine, n.answer.Held(), name, func() { reloadDaemon(ctx, n.machine) }, say)
}

// reloadDaemon has the daemon read the spec and check every step. There may be no daemon.
func reloadDaemon(ctx context.Context, m *host.Machine) {
	_, _ = m.Run(context.WithoutCancel(ctx), "systemctl", "reload", host.AgentUnit)
}

// settleTimeout is how long a node may take to be healthy again after an apply.
const settleTimeout = 90 * time.Second

func converge(ctx context.Context, c *cobra.Command, m *host.Machine, todo []engine.Step) error {
	// A daemon that has an older spec would undo the changes, so it is told before them. It is told
	// again afterwards, so that status shows the result.
	reloadDaemon(ctx, m)
	run := &engine.Engine{View: m.View(), Machine: m, Log: progressLogger(c.ErrOrStderr()), Explain: diagnose.Explain, Statuses: &engine.Memory{}}
	defer reloadDaemon(ctx, m)
	return run.Converge(ctx, todo)
}
