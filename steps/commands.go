package steps

import (
	"slices"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/commands"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// commandsBefore runs the profile's commands on a machine that is ready for the kubelet.
func commandsBefore(e *Env) engine.Step {
	return commandsStep(e, "commands-before", spec.BeforeJoin, "network", "hostname", "swap", "sysctls", "timezone", "proxy", "containerd")
}

// commandsAfter runs those that wait for the node to be in the cluster.
func commandsAfter(e *Env) engine.Step {
	return commandsStep(e, "commands-after", spec.AfterJoin, "commands-before", e.JoinStep())
}

func commandsStep(e *Env, name string, when spec.When, needs ...string) engine.Step {
	list := commands.List{
		Commands: slices.DeleteFunc(slices.Clone(e.Profile.Commands), func(c spec.Command) bool { return c.When != when }),
		Env:      e.Proxy().Env(),
	}
	return engine.Step{Name: name, Needs: needs, Input: engine.HashOf(list), Timeout: list.Timeout(), Check: list.Check}
}
