package host

import "context"

// Journal returns the last lines that a unit has logged since the machine booted, or "" if they
// can't be read. It is for explaining an error, so it returns none of its own.
func Journal(ctx context.Context, v View, unit string) string {
	text, _ := v.Query(ctx, "journalctl", "--boot", "--unit", unit, "--lines", "400", "--output", "cat", "--no-pager")
	return string(text)
}
