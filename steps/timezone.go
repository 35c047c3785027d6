package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
)

// timezone sets the time zone, if the profile names one.
func timezone(n *Node) engine.Step {
	zone := distro.Timezone(n.Profile.Timezone)
	return engine.Step{
		Name:  "timezone",
		Needs: []string{"packages"},
		Input: engine.Hash(n.Profile.Timezone),
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			changes, err := zone.Check(v)
			return engine.Finding{Changes: changes, Note: n.Profile.Timezone}, err
		},
		Apply: func(_ context.Context, m *host.Machine) error { return zone.Apply(m) },
	}
}
