package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestOnlyLaptopCommandsRunOnMacOS(t *testing.T) {
	onLaptop := []string{"validate", "render", "schema", "diff", "publish", "spec", "rollout", "fleet", "version"}
	for _, system := range []string{"linux", "darwin"} {
		for i, listed := range rootCommand().Commands() {
			root, ran := rootCommand(), false
			keepToLinux(root, system)
			// No command may act on this machine.
			c := root.Commands()[i]
			c.Args, c.RunE = nil, func(*cobra.Command, []string) error { ran = true; return nil }
			var stderr strings.Builder
			root.SetErr(&stderr)
			root.SetArgs([]string{listed.Name()})
			code := execute(t.Context(), root)

			refused := !ran && code == 1 && strings.Contains(stderr.String(), "must be Linux, and this is macOS")
			if mayRun := system == "linux" || slices.Contains(onLaptop, c.Name()); ran != mayRun || refused == mayRun {
				t.Errorf("agent %s on %s: ran %t, exit code %d: %s", c.Name(), system, ran, code, &stderr)
			}
		}
	}
}
