package host_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func TestMatchingFileIsNotTouched(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/a", "same")
	before, _ := h.Stat("/etc/a")
	h.Put("/etc/a", "same")
	if after, _ := h.Stat("/etc/a"); !os.SameFile(before, after) {
		t.Error("the file was replaced")
	}
}

func TestInterruptedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/a", "old")
	err := h.WriteFrom("/etc/a", 0o644, io.MultiReader(strings.NewReader("ne"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if entries, _ := h.ReadDir("/etc"); err == nil || h.Get("/etc/a") != "old" || len(entries) != 1 {
		t.Errorf("got %v, and %v in /etc", err, entries)
	}
}

func TestDiffShowsPublicContentOnly(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/public", "old\n")
	changes, err := host.Diff(h, host.File{Path: "/public", Data: []byte("new\n")}, host.File{Path: "/key", Data: []byte("hunter2"), Mode: 0o600})
	if err != nil || len(changes) != 2 || !strings.Contains(changes[0].Diff, "-old\n+new\n") || strings.Contains(changes[1].Diff, "hunter2") {
		t.Errorf("got %+v, %v", changes, err)
	}
}

func TestNameCannotLeaveTheRoot(t *testing.T) {
	if h := hosttest.New(t); h.Path("/../../etc/passwd") != h.Path("/etc/passwd") {
		t.Error("a name climbed out of the root")
	}
}

func TestCrashBetweenWriteAndRestartKeepsTheRestart(t *testing.T) {
	h, ctx := hosttest.New(t), t.Context()
	h.SetUnit("a.service", host.UnitState{Active: "active", File: "enabled"})
	s := host.Service{Unit: "a.service", Files: []host.File{{Path: "/etc/a", Data: []byte("new")}}}
	h.Break("reload", errors.New("killed"))
	if err := s.Apply(ctx, h.Machine); err == nil || h.Get("/etc/a") != "new" {
		t.Fatalf("want the file written and then a failure, got %v", err)
	}
	if changes, err := s.Check(ctx, h); err != nil || len(changes) != 1 || !changes[0].Disruptive {
		t.Fatalf("got %+v, %v; want the restart still due", changes, err)
	}

	h.Break("reload", nil)
	h.Calls()
	for range 2 {
		if err := s.Apply(ctx, h.Machine); err != nil {
			t.Fatal(err)
		}
	}
	if calls := h.Calls(); !slices.Equal(calls, []string{"reload", "restart a.service"}) {
		t.Errorf("got %q, want one restart", calls)
	}
}

func TestFailedCommandNamesItselfAndItsOutput(t *testing.T) {
	_, err := host.Exec(t.Context(), host.Command{Name: "sh", Args: []string{"-c", "cat >&2; exit 3"}, Stdin: []byte("no such phase")})
	if e, ok := errors.AsType[*host.CommandError](err); !ok || e.ExitCode != 3 || e.Output != "no such phase" || !strings.HasPrefix(e.Error(), "sh -c") {
		t.Errorf("got %v", err)
	}
}

func TestCancelledCommandSaysWhy(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	why := errors.New("the node is shutting down")
	cancel(why)
	if _, err := host.Exec(ctx, host.Command{Name: "sleep", Args: []string{"600"}}); !errors.Is(err, why) {
		t.Errorf("got %v", err)
	}
}
