package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

func guardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "guard",
		Short:   "Refuse a copy of another node's disk, or missing etcd data; the kubelet's unit runs this",
		Example: "  agent guard",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			joinState, err := state.ReadJoin(host.Local())
			if err != nil || joinState.Stage == "" {
				return err
			}
			refuse := func(why error) error {
				c.PrintErrln(why)
				return exitCode(state.GuardRefusal)
			}
			if err := joinState.CheckData(host.Local()); err != nil {
				return refuse(err)
			}
			// A node must be able to boot without IMDS, so the guard refuses only if IMDS answers with
			// another instance's ID.
			var self imds.Instance
			metadata := imds.New("")
			if err := wait.PollUntilContextTimeout(c.Context(), 200*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
				self, err = metadata.Identity(ctx)
				return err == nil, nil
			}); err != nil {
				return err
			}
			if err := joinState.BelongsTo(self.ID); err != nil {
				return refuse(err)
			}
			return nil
		},
	}
}
