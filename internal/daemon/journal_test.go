package daemon

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/journal"
)

func TestJournalEntryCarriesTheStepAsAField(t *testing.T) {
	var got string
	slog.New(journalHandler{send: func(message string, priority journal.Priority, fields map[string]string) error {
		if priority == journal.PriErr {
			got = strings.Join([]string{message, fields[StepField], fields["NODEBOOT_NEXT_STEP"]}, "|")
		}
		return nil
	}}).With("step", "join").Error("denied", "next-step", "allow it")
	if want := "join: denied (next-step: allow it)|join|allow it"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
