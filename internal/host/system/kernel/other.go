//go:build !linux

package kernel

import "context"

// Nodes run Linux. These let the commands that work anywhere be built for a laptop that doesn't.

// clockSynchronised always returns false on other systems.
func clockSynchronised() bool { return false }

// ReadAhead does nothing on other systems.
func ReadAhead(context.Context, string) {}
