package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/diagnose"
)

func applyCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "apply",
		Short: "Make the changes that plan shows, restarts included",
		Long: `Apply makes the changes that plan shows, also those that the daemon holds back
because they restart containerd or the kubelet. Running containers stay up.
It exits 0 when nothing is left to change.`,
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
	if len(todo) == 0 {
		return verdict(p)
	}

	// A daemon that has an older spec would undo the changes, so it is told before them. It is told
	// again afterwards, so that status shows the result. There may be no daemon.
	reload := func() { _, _ = m.Run(context.WithoutCancel(ctx), "systemctl", "reload", host.AgentUnit) }
	reload()
	run := &engine.Engine{View: m.View(), Machine: m, Log: progressLogger(c.ErrOrStderr()), Explain: diagnose.Explain, Record: &engine.Memory{}}
	err = run.Converge(ctx, todo)
	if reload(); err != nil {
		return err
	}

	// What was restarted needs a moment to come back, and a rolling apply must not go on before it has.
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		p = makePlan(ctx, e).OwnResult()
		return !p.Waiting(), nil
	})
	if err != nil || !p.Clean() {
		fmt.Fprintln(c.OutOrStdout(), "\nStill open:")
		printPlan(c, p)
		return verdict(p)
	}
	fmt.Fprintln(c.OutOrStdout(), "Applied.")
	return nil
}
