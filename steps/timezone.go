package steps

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/distro"
)

// timezone sets the time zone if the profile names one, and puts the earlier one back when it no longer does.
func timezone(e *Env) engine.Step {
	zone := distro.Timezone(e.Profile.Timezone)
	return engine.Step{
		Name:  "timezone",
		Needs: []string{"packages"},
		Input: engine.Hash(e.Profile.Timezone),
		Check: func(ctx context.Context, v host.View) (engine.Finding, error) {
			finding, err := zone.Check(ctx, v)
			written := zone.Undoable(v)
			written.Adopted = e.Adopted
			return written.Extend(v, finding, err)
		},
	}
}
