package unit

import (
	"errors"
	"slices"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func TestCrashBetweenWriteAndRestartKeepsTheRestart(t *testing.T) {
	h, ctx := hosttest.New(t), t.Context()
	h.SetUnit("a.service", host.UnitState{Active: "active", File: "enabled"})
	s := Service{Unit: "a.service", Files: []host.File{{Path: "/etc/a", Data: []byte("new")}}}
	h.Break("reload", errors.New("killed"))
	if err := enginetest.Fix(t, h.Machine, s.Check); err == nil || h.Get("/etc/a") != "new" {
		t.Fatalf("want the file written and then a failure, got %v", err)
	}
	if found, err := s.Check(ctx, h); err != nil || len(found.Changes) != 1 || !found.Changes[0].Disruptive() {
		t.Fatalf("got %+v, %v; want the restart still due", found.Changes, err)
	}

	h.Break("reload", nil)
	h.Calls()
	for range 2 {
		if err := enginetest.Fix(t, h.Machine, s.Check); err != nil {
			t.Fatal(err)
		}
	}
	if calls := h.Calls(); !slices.Equal(calls, []string{"reload", "restart a.service"}) {
		t.Errorf("got %q, want one restart", calls)
	}
}

func TestMakingAFilePrivateRestartsNothing(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/a.conf", "a")
	h.SetUnit("a.service", host.UnitState{Active: "active", File: "enabled"})
	service := Service{Unit: "a.service", Files: []host.File{{Path: "/etc/a.conf", Data: []byte("a"), Mode: 0o600}}}
	finding, err := service.Check(t.Context(), h)
	if err = enginetest.Apply(t, h.Machine, finding, err); err != nil || len(finding.Changes) != 1 {
		t.Fatalf("got %q, %v", enginetest.Summaries(finding), err)
	}
	if info, err := h.Stat("/etc/a.conf"); err != nil || info.Mode() != 0o600 || len(h.Calls()) > 0 {
		t.Errorf("got %v, %v, or a call to systemd", info, err)
	}
}

func TestRestartDisturbsAUnitThatRunsOrIsAboutTo(t *testing.T) {
	for name, c := range map[string]struct {
		state      host.UnitState
		disruptive bool
		calls      []string
	}{
		"starting at boot":   {host.UnitState{Active: "activating", Sub: "condition"}, true, []string{"restart a.service"}},
		"queued at boot":     {host.UnitState{Active: "inactive", Job: "start"}, true, []string{"start a.service"}},
		"between two exits":  {host.UnitState{Active: "activating", Sub: "auto-restart"}, false, []string{"restart a.service"}},
		"stopped by someone": {host.UnitState{Active: "inactive"}, false, []string{"start a.service"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			c.state.File = "enabled"
			h.SetUnit("a.service", c.state)
			finding, err := Service{Unit: "a.service", Files: []host.File{{Path: "/etc/a", Data: []byte("new")}}}.Check(t.Context(), h)
			if err = enginetest.Apply(t, h.Machine, finding, err); err != nil || host.RestartsOthers(finding.Changes, nil) != c.disruptive {
				t.Errorf("got %+v, %v", finding.Changes, err)
			}
			if calls := h.Calls(); !slices.Equal(calls[1:], c.calls) {
				t.Errorf("got %q", calls)
			}
		})
	}
}
