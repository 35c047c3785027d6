package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/daemon"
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
	n, m, err := openNode(ctx)
	if err != nil {
		return err
	}
	lock := m.ChangeLock()
	release, err := awaitLock(ctx, lock)
	if err != nil {
		return err
	}
	defer release()

	p := n.Plan(ctx)
	printPlan(c, p)
	steps := p.Applicable()
	if len(steps) == 0 {
		return verdict(p)
	}
	e := &engine.Engine{Machine: m, Lock: lock, Log: daemon.NewLogger(c.ErrOrStderr()), Explain: diagnose.Explain, Record: &engine.Memory{}}
	err = e.Converge(ctx, steps)
	// The daemon may hold an older spec, and must not undo this once the lock is free. There may be no daemon.
	_, _ = m.Run(context.WithoutCancel(ctx), "systemctl", "reload", "nodeboot.service")
	release()
	if err != nil {
		return err
	}

	// What a restart upset needs a moment to come back; a rolling apply must not go on before it has.
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		p = n.Plan(ctx)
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

func awaitLock(ctx context.Context, lock *host.Lock) (release func(), err error) {
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) {
		release, err = lock.Acquire()
		return err == nil, nil
	})
	return release, err
}
