// Package enginetest runs a subject's check and its fix as the engine would, for tests.
package enginetest

import (
	"context"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Check is the type of a step's check.
type Check = func(context.Context, host.View) (engine.Finding, error)

// Fix runs a check, and applies what it found.
func Fix(t testing.TB, m *host.Machine, check Check) error {
	finding, err := check(t.Context(), m.View())
	return Apply(t, m, finding, err)
}

// Apply applies what a check has returned. The machine may be nil for work on the cluster.
func Apply(t testing.TB, m *host.Machine, finding engine.Finding, err error) error {
	if err != nil || len(finding.Changes) == 0 {
		return err
	}
	return finding.Apply.Run(t.Context(), m)
}

// Summaries returns a finding's changes in words.
func Summaries(finding engine.Finding) []string {
	var summaries []string
	for _, change := range finding.Changes {
		summaries = append(summaries, change.Summary)
	}
	return summaries
}
