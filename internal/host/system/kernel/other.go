//go:build !linux

package kernel

import "context"

// Nodes run Linux. These let the commands that work anywhere be built for a laptop that doesn't.

// clockSynchronised can't tell here.
func clockSynchronised() bool { return false }

// ReadAhead is only advice, and none is given here.
func ReadAhead(context.Context, string) {}
