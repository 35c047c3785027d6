package lab

import (
	"testing"
	"time"
)

// Patience is how long Eventually waits.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil. If that takes longer than
// Patience, the test fails with what was awaited and the last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within is Eventually with its own limit.
func Within(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	// Checks start processes, on the same cores as the cluster: back off.
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 1500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(pause)
	}
}
