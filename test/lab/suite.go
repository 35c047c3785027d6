package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
)

func suiteCommand(w *workspace) *cobra.Command {
	return &cobra.Command{
		Use:     "suite e2e|e2e_kubeadm -- GINKGO-FLAGS...",
		Short:   "Run one of Kubernetes' own test suites against the cluster",
		Example: "  lab suite e2e -- --label-filter=Conformance --focus=DNS --procs=4",
		Args:    cobra.MinimumNArgs(1),
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			parts := s.state.Config.Parts
			if !slices.Contains(build.Suites, args[0]) {
				return fmt.Errorf("the lab has no suite %q, only %s", args[0], strings.Join(build.Suites, " and "))
			}
			if parts.Suites == "" {
				return errors.New("this lab has no suites; start it with LAB_SUITES=on")
			}
			access, err := supervisor.Call[supervisor.Access](s.Client, "Access", supervisor.None(false))
			if err != nil {
				return err
			}
			// The suites' kubectl keeps a cache in its home, and reads preferences from there.
			ginkgo := []string{"env", "HOME=" + s.dir.Path("suite"), filepath.Join(parts.Suites, "ginkgo")}
			suite := []string{
				filepath.Join(parts.Suites, args[0]+".test"), "--",
				"--provider=skeleton", "--kubeconfig=" + access.Kubeconfig, "--host=" + access.Server, "--kubectl-path=" + parts.Kubectl,
			}
			return runOnTerminal(s.OnLaptop(ctx, slices.Concat(ginkgo, args[1:], suite)...))
		}),
	}
}
