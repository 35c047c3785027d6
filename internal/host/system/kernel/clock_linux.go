package kernel

import "golang.org/x/sys/unix"

// clockSynchronised reports whether a time service is disciplining the kernel's clock.
func clockSynchronised() bool {
	// systemd uses the same test. The kernel lets the error grow to 16 s when nothing corrects it, while
	// the STA_UNSYNC flag also stays set under a chrony that leaves the hardware clock alone.
	const unsynchronisedMicroseconds = 16_000_000
	var clock unix.Timex
	_, err := unix.Adjtimex(&clock)
	return err == nil && clock.Maxerror < unsynchronisedMicroseconds
}
