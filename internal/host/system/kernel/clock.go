package kernel

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/host"
)

// TimeService returns the time service that is running, else one that could be, else "".
func TimeService(ctx context.Context, v host.View) (unit string, started bool, err error) {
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
