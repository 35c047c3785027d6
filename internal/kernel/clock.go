package kernel

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/nodeboot/nodeboot/internal/host"
)

// ClockSynchronised reports whether a time service is disciplining the kernel's clock.
func ClockSynchronised() bool {
	// systemd's test too. The kernel lets the error grow to 16 s when nothing corrects it, while
	// the STA_UNSYNC flag also stays set under a chrony that leaves the hardware clock alone.
	const unsynchronisedMicroseconds = 16_000_000
	var clock unix.Timex
	_, err := unix.Adjtimex(&clock)
	return err == nil && clock.Maxerror < unsynchronisedMicroseconds
}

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
