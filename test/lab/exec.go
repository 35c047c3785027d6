package main

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

func execCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:     "exec NAME -- COMMAND...",
		Short:   "Run a command on a node, as root",
		Example: "  lab exec worker-1 -- agent status",
		Args:    cobra.MinimumNArgs(2),
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			return runOnTerminal(s.OnNode(ctx, args[0], args[1:]...))
		}),
	}
}

func kubectlCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:     "kubectl -- ARGS...",
		Short:   "Run kubectl against any living control plane",
		Example: "  lab kubectl -- get nodes",
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			return runOnTerminal(s.kubectl(ctx, args...))
		}),
	}
}

func (s *session) kubectl(ctx context.Context, args ...string) (*exec.Cmd, error) {
	access, err := supervisor.Call[supervisor.Access](s.Client, "Access", supervisor.None(false))
	if err != nil {
		return nil, err
	}
	return s.OnLaptop(ctx, append([]string{
		s.state.Config.Parts.Kubectl, "--kubeconfig=" + access.Kubeconfig, "--server=" + access.Server, "--cache-dir=" + s.dir.Path("kubectl"),
	}, args...)...)
}

func agentCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:     "agent -- ARGS...",
		Short:   "Run the agent as from an administrator's laptop",
		Example: "  lab agent -- fleet --help",
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			return runOnTerminal(s.OnLaptop(ctx, append([]string{w.agent()}, args...)...))
		}),
	}
}

func runCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "run -- COMMAND...",
		Short: "Run any of this machine's programs as from that laptop",
		Long: "Run one of this machine's programs in the lab's network, with the lab's AWS in its environment.\n" +
			"LAB_MOTO there is moto's own address, without the lab's front.",
		Args: cobra.MinimumNArgs(1),
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			return runOnTerminal(s.OnLaptop(ctx, args...))
		}),
	}
}

func networkCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:   "network",
		Short: "Print the file of the lab's network namespace, for a test that listens or dials in it",
		Args:  cobra.NoArgs,
		RunE: w.inLab(func(_ context.Context, s *session, _ []string) error {
			fmt.Println(s.Network())
			return nil
		}),
	}
}
