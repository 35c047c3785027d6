package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestCommandIsKilledAtItsTimeout(t *testing.T) {
	m := host.New(t.TempDir(), host.Exec, nil)
	list := List{Commands: []spec.Command{{Name: "hangs", Run: []string{"sleep", "7200"}, Check: []string{"false"}, Timeout: 200 * time.Millisecond}}}
	err := enginetest.Fix(t, m, list.Check)
	if !fault.Failed(err) || !strings.Contains(err.Error(), "killed after its timeout of 200ms") || !strings.Contains(fault.Remedy(err), "raise its timeout") {
		t.Errorf("got %v", err)
	}
}

func TestStepOutlastsItsCommands(t *testing.T) {
	list := List{Commands: []spec.Command{{Timeout: 2 * time.Hour}, {Timeout: time.Hour}}}
	if got := list.Timeout(); got <= 3*time.Hour {
		t.Errorf("got %v", got)
	}
}
