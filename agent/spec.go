package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeboot/nodeboot/internal/report/rollout"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func specCommand() *cobra.Command {
	var name string
	command := onCluster(&cobra.Command{
		Use:   "spec CLUSTER",
		Short: "Print the published spec, or an earlier revision",
		Long: `Spec prints the text that is published, or that of one of the last ten revisions.
A pipe or a file gets it byte for byte, so that it can be published again. On a
terminal, secrets in it are masked and control characters replaced.`,
		Example: "  agent spec demo > cluster.yaml\n  agent spec demo --revision 7f3a",
	}, func(c *cobra.Command, cluster *rollout.Cluster) error {
		text, err := specText(c.Context(), cluster, name)
		if err != nil {
			return err
		}
		text = spec.Written(text)
		if file, ok := c.OutOrStdout().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			if shown := forTerminal(text); shown != string(text) {
				defer c.PrintErrln("note: secrets or control characters were replaced; a pipe or a file gets the exact text")
				text = []byte(shown)
			}
		}
		_, err = c.OutOrStdout().Write(text)
		return err
	})
	command.Flags().StringVar(&name, "revision", "", "the revision's name, or the start of it (default the published one)")
	command.PreRunE = func(c *cobra.Command, _ []string) error { return refuseEmpty(c, "revision") }
	return command
}

func specText(ctx context.Context, cluster *rollout.Cluster, name string) ([]byte, error) {
	if name == "" {
		return cluster.PublishedText(ctx)
	}
	state, err := cluster.Read(ctx)
	if err != nil {
		return nil, err
	}
	if name, err = state.Resolve(name); err != nil {
		return nil, err
	}
	return state.Text(ctx, name)
}

func forTerminal(text []byte) string {
	_, _, _ = spec.Open("the spec", text) // this finds its secrets; a broken spec has them masked by their shape
	return printable(string(text))
}
