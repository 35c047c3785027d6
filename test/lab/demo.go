package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/build"
	"github.com/nodeboot/nodeboot/test/lab/internal/githost"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

const demoDir = "test/lab/demo"

func demoCommand(w *workspace) *cobra.Command {
	var limit time.Duration
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch three nodes become a cluster that Argo CD fills from Git",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			plan, err := w.plan(ctx, filepath.Join(w.checkout.Root, demoDir, "cluster.yaml"), []string{"control-plane=1", "worker=2"})
			if err != nil {
				return err
			}
			plan.infrastructure = true
			return w.up(ctx, func(s *session) error { return s.demo(ctx, plan, limit) })
		},
	}
	cmd.Flags().DurationVar(&limit, "timeout", 10*time.Minute, "how long the cluster may take to be ready")
	return cmd
}

func (s *session) pushDemo() error {
	_, err := supervisor.Call[string](s.Client, "Push", githost.Push{
		Repository: "demo", Branch: "main", Dir: filepath.Join(s.checkout.Root, demoDir, "repository"),
	})
	return err
}

func (s *session) demo(ctx context.Context, p plan, limit time.Duration) error {
	describe(s.state.Config.Parts)
	if err := s.populate(ctx, p); err != nil {
		return err
	}
	fmt.Println()
	began := time.Now()
	if err := s.follow(ctx, began, limit); err != nil {
		if ctx.Err() == nil {
			err = errors.Join(err, s.dump(ctx))
		}
		return err
	}
	fmt.Printf("\nThe cluster was ready %.0f s after launch. It is still running:\n", time.Since(began).Seconds())
	fmt.Println("try bin/lab exec worker-1 -- agent status, and end it with bin/lab down.")
	for _, args := range [][]string{{"get", "nodes"}, {"get", "applications", "--namespace=argocd"}} {
		out, err := capture(s.kubectl(ctx, args...))
		fmt.Print("\n", out)
		if err != nil {
			return err
		}
	}
	return nil
}

// describe says what is real in this lab.
func describe(p build.Parts) {
	fmt.Printf("Real: Kubernetes %s, containerd %s and Argo CD %s. Stand-ins: EC2 and the rest of AWS.\n", p.Kubernetes, p.Containerd, p.ArgoCD)
	if p.RealCalicoManifest {
		fmt.Printf("Calico's manifest is the real %s. Its images are stand-ins, unless LAB_IMAGES has them.\n", p.Calico)
	} else {
		fmt.Println("Calico's manifest and images are the lab's own stand-ins.")
	}
	if len(p.Replaced) > 0 {
		fmt.Println("From LAB_IMAGES:", strings.Join(p.Replaced, ", "))
	}
	fmt.Println()
}

// follow prints the nodes' steps as they change, until the cluster is ready.
func (s *session) follow(ctx context.Context, began time.Time, limit time.Duration) error {
	state, err := s.State()
	if err != nil {
		return err
	}
	shown := map[string]news{}
	for _, node := range state.Instances {
		shown[node.Name] = news{}
	}
	for tick := time.Tick(time.Second); time.Since(began) < limit; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
		synced := false
		for _, node := range state.Instances {
			steps := s.steps(node)
			for _, line := range shown[node.Name].update(steps, time.Now()) {
				fmt.Printf("%3.0fs  %-15s  %s\n", time.Since(began).Seconds(), node.Name, line)
			}
			synced = synced || node.Role == vpc.ControlPlane && shown[node.Name]["gitops"] == done
		}
		if synced && s.ready(ctx, state.Instances) {
			return nil
		}
	}
	return fmt.Errorf("the cluster is not ready after %s", limit)
}

// ready reports whether every agent is done, every Node is Ready, and the root Application is Synced and Healthy.
func (s *session) ready(ctx context.Context, nodes []vpc.Instance) bool {
	for _, node := range nodes {
		if _, err := capture(s.OnNode(ctx, node.Name, "agent", "status")); err != nil {
			return false
		}
	}
	for want, args := range map[string][]string{
		strings.Repeat("True ", len(nodes)): {"get", "nodes", `--output=jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status} {end}`},
		"Synced Healthy":                    {"get", "application", "root", "--namespace=argocd", "--output=jsonpath={.status.sync.status} {.status.health.status}"},
	} {
		if got, err := capture(s.kubectl(ctx, args...)); err != nil || got != want {
			return false
		}
	}
	return true
}
