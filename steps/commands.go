package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// commandsBefore runs the profile's commands on a machine that is ready for the kubelet.
func commandsBefore(n *Node) engine.Step {
	return n.commandsStep("commands-before", spec.BeforeJoin, "network", "hostname", "swap", "sysctls", "timezone", "proxy", "containerd")
}

// commandsAfter runs those that wait for the node to be in the cluster.
func commandsAfter(n *Node) engine.Step {
	return n.commandsStep("commands-after", spec.AfterJoin, "commands-before", n.Joined())
}

// commandsStep runs, in order, each command whose check fails. No record says that one has run:
// only its check does.
func (n *Node) commandsStep(name string, when spec.When, needs ...string) engine.Step {
	commands := slices.DeleteFunc(slices.Clone(n.Profile.Commands), func(c spec.Command) bool { return c.When != when })
	return engine.Step{
		Name:  name,
		Needs: needs,
		Input: engine.Hash(fmt.Sprint(commands)),
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			for _, c := range commands {
				if checkCommand(ctx, v, c) != nil {
					finding.Changes = append(finding.Changes, host.Change{Summary: "run " + c.Name})
				}
			}
			return finding, nil
		},
		Apply: func(ctx context.Context, m *host.Machine) error {
			for _, c := range commands {
				if checkCommand(ctx, m, c) == nil {
					continue
				}
				engine.Progress(ctx, "running "+c.Name)
				if _, err := m.RunCommand(ctx, host.Command{Name: c.Run[0], Args: c.Run[1:], Env: n.Proxy().Env()}); err != nil {
					return fault.Fail("command %s: %w", c.Name, err).Hint("correct it in the spec; it is tried again meanwhile")
				}
				if err := checkCommand(ctx, m, c); err != nil {
					return fault.Fail("command %s ran, and its check still fails: %w", c.Name, err).Hint("make the check exit 0 once the work is done")
				}
			}
			return nil
		},
	}
}

func checkCommand(ctx context.Context, v host.View, c spec.Command) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("the check took over 30s"))
	defer cancel()
	_, err := v.Query(ctx, c.Check[0], c.Check[1:]...)
	return err
}
