package bundle

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func TestUsersOwnJournalIsNotTheSystems(t *testing.T) {
	for file, want := range map[string]bool{
		"/var/log/journal/id/user-1001.journal": false,
		"/var/log/journal/id/system.journal":    true,
		"/run/log/journal/id/system.journal":    true,
	} {
		h := hosttest.New(t)
		if h.Put(file, ""); MayReadJournal(h) != want {
			t.Errorf("with only %s: got %t", file, !want)
		}
	}
}
