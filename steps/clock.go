package steps

import (
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

// clock starts the image's time service if nothing disciplines the clock. The join waits for the
// service to start, but not to synchronise: an instance starts with the hypervisor's time.
func clock() engine.Step {
	var service string
	return engine.Step{
		Name:     "clock",
		Advisory: true,
		Every:    time.Minute,
		Patience: time.Minute,
		Check: func(ctx context.Context, v host.View) (finding engine.Finding, err error) {
			if kernel.ClockSynchronised() {
				return engine.Finding{Note: "synchronised"}, nil
			}
			var started bool
			switch service, started, err = kernel.TimeService(ctx, v); {
			case started:
				finding.Note = "not synchronised yet by " + service
			case service != "":
				finding = engine.Differs("start %s", service)
			case err == nil:
				finding.Warning = "no time service keeps the clock right; add chrony to packages"
			}
			return finding, err
		},
		Apply: func(ctx context.Context, m *host.Machine) error { return m.Units.Start(ctx, service) },
	}
}
