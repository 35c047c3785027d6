package kernel

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// CheckClock starts the image's time service if nothing keeps the clock right. It doesn't wait for
// the service to synchronise, because an instance starts with the hypervisor's time.
func CheckClock(ctx context.Context, v host.View) (engine.Finding, error) {
	if clockSynchronised() {
		return engine.Finding{Note: "synchronised"}, nil
	}
	switch service, started, err := timeService(ctx, v); {
	case err != nil:
		return engine.Finding{}, err
	case started:
		return engine.Finding{Note: "not synchronised yet by " + service}, nil
	case service == "":
		return engine.Finding{Warning: "no time service keeps the clock right; add chrony to packages"}, nil
	default:
		start := func(ctx context.Context, m *host.Machine) error { return m.Units.Start(ctx, service) }
		return engine.Fix(engine.OnMachine(start), "start %s", service), nil
	}
}

// timeService returns the time service that is running, else one that is installed, else "".
func timeService(ctx context.Context, v host.View) (unit string, started bool, err error) {
	for _, name := range []string{"chrony.service", "chronyd.service", "ntpsec.service", "systemd-timesyncd.service"} {
		state, err := v.Unit(ctx, name)
		switch {
		case err != nil:
			return "", false, err
		case state.Started():
			return name, true, nil
		case unit == "" && state.Load == "loaded":
			unit = name
		}
	}
	return unit, false, nil
}
