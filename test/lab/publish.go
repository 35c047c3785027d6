package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/policy"
	"github.com/nodeboot/nodeboot/test/lab/internal/settings"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const balancerHelp = "make the lab's balancer the endpoint"

type publishOptions struct{ balanced, infrastructure, irsa bool }

func publishCommand(w *workspace) *cobra.Command {
	var options publishOptions
	var newCluster bool
	cmd := &cobra.Command{
		Use:   "publish SPEC",
		Short: "Add the lab's settings to a spec, and run agent publish",
		Args:  cobra.ExactArgs(1),
		RunE: w.inLab(func(ctx context.Context, s *session, args []string) error {
			spec, err := w.readSpec(ctx, args[0])
			if err != nil {
				return err
			}
			if newCluster {
				return s.publish(ctx, spec, options, "--new-cluster", "--yes")
			}
			return s.publish(ctx, spec, options)
		}),
	}
	cmd.Flags().BoolVar(&options.balanced, "balancer", false, balancerHelp)
	cmd.Flags().BoolVar(&options.infrastructure, "infrastructure", false, infrastructureHelp)
	cmd.Flags().BoolVar(&options.irsa, "irsa", false, irsaHelp)
	cmd.Flags().BoolVar(&newCluster, "new-cluster", false, "give the cluster a new ID")
	return cmd
}

func specCommand(w *workspace) *cobra.Command {
	var balanced bool
	cmd := &cobra.Command{
		Use:   "spec SPEC",
		Short: "Print a spec with the lab's settings added",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			asked, err := build.AskedVersions(w.checkout.Root)
			if err != nil {
				return err
			}
			options := settings.Options{Kubernetes: asked.ForSpecs}
			// What is printed must be what publish would add, whatever this shell's environment.
			if s, err := w.connect(); err == nil {
				options = s.settings()
			}
			options.Balanced = balanced
			spec, err := w.readSpec(cmd.Context(), args[0])
			if err == nil {
				spec, err = settings.Add(spec, options)
			}
			fmt.Printf("%s", spec)
			return err
		},
	}
	cmd.Flags().BoolVar(&balanced, "balancer", false, balancerHelp)
	return cmd
}

// readSpec has the agent check the file as the user wrote it, so that errors have its own line numbers.
func (w *workspace) readSpec(ctx context.Context, file string) ([]byte, error) {
	if out, err := exec.CommandContext(ctx, w.agent(), "validate", "--", file).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("agent validate: %w\n%s", err, bytes.TrimSpace(out))
	}
	return os.ReadFile(file)
}

// settings returns what this lab's parts add to a spec.
func (s *session) settings() settings.Options {
	parts := s.state.Config.Parts
	return settings.Options{Kubernetes: parts.Asked.ForSpecs, SHA256: parts.Unpinned}
}

func (s *session) publish(ctx context.Context, spec []byte, options publishOptions, flags ...string) error {
	added := s.settings()
	added.Balanced = options.balanced || s.state.Balanced
	spec, err := settings.Add(spec, added)
	if err != nil {
		return err
	}
	file := s.dir.Path("spec.yaml")
	if err := os.WriteFile(file, spec, 0o644); err != nil {
		return err
	}
	if s.state.Spec, err = settings.Summarize(spec); err != nil {
		return err
	}
	if err := s.loadPolicies(spec); err != nil {
		return err
	}
	if options.infrastructure {
		if err := s.makeInfrastructure(spec, options.irsa); err != nil {
			return err
		}
	}
	if out, err := capture(s.OnLaptop(ctx, append([]string{s.agent(), "publish", file}, flags...)...)); err != nil {
		return fmt.Errorf("agent publish: %w\n%s", err, out)
	}
	return supervisor.Do(s.Client, "Published", s.state.Spec)
}

// loadPolicies holds nodes to the policies that the Terraform module renders for the spec.
func (s *session) loadPolicies(spec []byte) error {
	for _, role := range []string{vpc.ControlPlane, vpc.Worker} {
		document, err := policy.For(role, spec)
		if err != nil {
			return err
		}
		if err := supervisor.Do(s.Client, "Policy", supervisor.Policy{Role: role, Document: document}); err != nil {
			return err
		}
	}
	return nil
}
