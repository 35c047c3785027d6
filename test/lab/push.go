package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeboot/nodeboot/test/lab/internal/githost"
	"github.com/nodeboot/nodeboot/test/lab/internal/supervisor"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func pushCommand(w *workspace) *cobra.Command {
	var push githost.Push
	cmd := &cobra.Command{
		Use:   "push REPOSITORY DIR",
		Short: "Commit a directory to " + vpc.GitURL + "/REPOSITORY.git, and print the hash",
		Args:  cobra.ExactArgs(2),
		RunE: w.inLab(func(_ context.Context, s *session, args []string) (err error) {
			if push.Auth != "" && !strings.Contains(push.Auth, ":") {
				return fmt.Errorf("--auth is not USER:PASSWORD")
			}
			push.Repository = args[0]
			if push.Dir, err = filepath.Abs(args[1]); err != nil {
				return err
			}
			commit, err := supervisor.Call[string](s.Client, "Push", push)
			if err == nil {
				fmt.Println(commit)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&push.Branch, "branch", "main", "the branch whose content DIR becomes")
	cmd.Flags().StringVar(&push.Auth, "auth", "", "make the repository private to `USER:PASSWORD`")
	return cmd
}
