package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/report/diagnose"
)

func applyCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "apply",
		Short: "Make the changes that plan shows, restarts included",
		Long: `Apply makes the changes that plan shows, also those that the daemon holds back
because they restart containerd or the kubelet. Running containers stay up.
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
	e, m, err := openNode(c)
	if err != nil {
		return err
	}
	p := makePlan(ctx, e).OwnResult()
	printPlan(c, p)
	todo := p.Applicable()
	if len(todo) > 0 {
		if err := converge(ctx, c, m, todo); err != nil {
			return err
		}
	} else if !p.Waiting() || !state.HasJoined(m) {
		return verdict(p)
	}

	// What was restarted needs a moment to come back, and a rolling apply must not go on before it has.
	err = wait.PollUntilContextTimeout(ctx, time.Second, settleTimeout, true, func(ctx context.Context) (bool, error) {
		if now := makePlan(ctx, e).OwnResult(); ctx.Err() == nil { // a plan that timed out would show only the timeout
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

// settleTimeout is how long a node may take to be healthy again after an apply.
const settleTimeout = 90 * time.Second

func converge(ctx context.Context, c *cobra.Command, m *host.Machine, todo []engine.Step) error {
	// A daemon that has an older spec would undo the changes, so it is told before them. It is told
	// again afterwards, so that status shows the result. There may be no daemon.
	reload := func() { _, _ = m.Run(context.WithoutCancel(ctx), "systemctl", "reload", host.AgentUnit) }
	reload()
	run := &engine.Engine{View: m.View(), Machine: m, Log: progressLogger(c.ErrOrStderr()), Explain: diagnose.Explain, Statuses: &engine.Memory{}}
	defer reload()
	return run.Converge(ctx, todo)
}
