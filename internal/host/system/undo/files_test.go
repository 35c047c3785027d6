package undo

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

const motd = "/etc/motd"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// holding returns a spec's files: motd with some content, or none.
func holding(content ...string) Files {
	f := Files{Record: "files"}
	for _, text := range content {
		f.Wanted = append(f.Wanted, host.File{Path: motd, Data: []byte(text)})
	}
	return f
}

func (f Files) check(_ context.Context, v host.View) (engine.Finding, error) {
	finding, err := engine.Files(v, f.Wanted...)
	return f.Extend(v, finding, err)
}

// converge applies once, and returns the warning of the check that follows.
func converge(t *testing.T, h *hosttest.Host, f Files) string {
	t.Helper()
	must(t, enginetest.Fix(t, h.Machine, f.check))
	finding, err := f.check(t.Context(), h)
	if err != nil || len(finding.Changes) > 0 {
		t.Fatalf("still to do: %v, %v", finding.Changes, err)
	}
	return finding.Warning
}

func TestCreatedFileIsRemoved(t *testing.T) {
	h := hosttest.New(t)
	converge(t, h, holding("one"))
	converge(t, h, holding("two"))
	if warning := converge(t, h, holding()); h.Exists(motd) || warning != "" {
		t.Errorf("it is there: %t; warned %q", h.Exists(motd), warning)
	}
}

func TestReplacedFileIsKeptPrivatelyAndPutBack(t *testing.T) {
	for _, first := range []string{"one", "theirs"} { // the second changes only the mode
		h := hosttest.New(t)
		must(t, h.Write(host.File{Path: motd, Data: []byte("theirs"), Mode: 0o640}))
		converge(t, h, holding(first))
		for _, name := range []string{Dir, holding().Record.copyPath(motd), Dir + "/files.json"} {
			if info, err := h.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s is not private: %v", name, err)
			}
		}
		h.Put(motd, "drift, which is repaired")
		converge(t, h, holding("two"))
		converge(t, h, holding())
		kept, _ := h.ReadDir(Dir)
		if info, _ := h.Stat(motd); h.Get(motd) != "theirs" || info.Mode() != 0o640 || len(kept) > 0 {
			t.Errorf("got %q with mode %s, and %v is kept", h.Get(motd), info.Mode(), kept)
		}
	}
}

func TestReplacedLinkIsPutBack(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/run/motd", "theirs")
	must(t, h.Symlink("../run/motd", motd))
	converge(t, h, holding("one"))
	converge(t, h, holding())
	if target, _ := h.Readlink(motd); target != "../run/motd" || h.Get(motd) != "theirs" {
		t.Errorf("it links to %q and holds %q", target, h.Get(motd))
	}
}

func TestChangedFileIsLeftWithAWarningThatEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hosttest.New(t)
		converge(t, h, holding("one"))
		h.Put(motd, "edited")
		if warning := converge(t, h, holding()); h.Get(motd) != "edited" || !strings.Contains(warning, motd+" has left the spec") {
			t.Errorf("got %q, and warned %q", h.Get(motd), warning)
		}
		time.Sleep(warnFor + time.Second)
		if warning := converge(t, h, holding()); warning != "" {
			t.Errorf("still warns %q", warning)
		}
		converge(t, h, holding("back"))
		if converge(t, h, holding()); h.Get(motd) != "edited" {
			t.Errorf("after a second stay in the spec: %q", h.Get(motd))
		}
	})
}

func TestFileFromBeforeTheRecordIsNeverRemoved(t *testing.T) {
	h, adopted := hosttest.New(t), holding("one")
	h.Put(motd, "one")
	adopted.Adopted = true
	if finding, err := adopted.check(t.Context(), h); err != nil || len(finding.Changes) > 0 {
		t.Errorf("an adopted node drifts: %v, %v", finding.Changes, err)
	}
	if finding, _ := holding("one").check(t.Context(), h); len(finding.Changes) != 1 || !finding.Changes[0].Initial {
		t.Errorf("report mode would hold back %v", finding.Changes)
	}
	converge(t, h, holding("one"))
	converge(t, h, holding("two"))
	if warning := converge(t, h, holding()); h.Get(motd) != "two" || !strings.Contains(warning, "may not be the agent's") {
		t.Errorf("got %q, and warned %q", h.Get(motd), warning)
	}
	must(t, h.Remove(motd))
	if warning := converge(t, h, holding()); warning != "" {
		t.Errorf("once removed by hand: %q", warning)
	}
}

func TestCrashBetweenRecordAndWriteLosesNothing(t *testing.T) {
	for _, earlier := range [][]string{nil, {"one"}} {
		h, next := hosttest.New(t), holding("two")
		h.Put(motd, "theirs")
		converge(t, h, holding(earlier...))
		crash := engine.OnMachine(func(context.Context, *host.Machine) error { return errors.New("cut off") })
		finding, err := next.Extend(h, engine.Fix(crash, "write"), nil)
		if enginetest.Apply(t, h.Machine, finding, err) == nil {
			t.Fatal("the write was not tried")
		}
		if warning := converge(t, h, holding()); h.Get(motd) != "theirs" || warning != "" {
			t.Errorf("after %q: got %q, and warned %q", earlier, h.Get(motd), warning)
		}
	}
}

func TestNothingIsWrittenWithoutItsRecord(t *testing.T) {
	h := hosttest.New(t)
	finding, err := holding("one").check(t.Context(), h)
	h.Put(Dir, "in the way")
	if err := enginetest.Apply(t, h.Machine, finding, err); err == nil || h.Exists(motd) {
		t.Errorf("it was written: %t, %v", h.Exists(motd), err)
	}
}

func TestFileThatWaitsForItsContentStays(t *testing.T) {
	h := hosttest.New(t)
	converge(t, h, holding("one"))
	if converge(t, h, Files{Record: "files", Named: []string{motd}}); !h.Exists(motd) {
		t.Error("it was removed")
	}
}

func TestFileThatBreaksItsReaderIsTakenBackWithARestart(t *testing.T) {
	h := hosttest.New(t)
	h.SetUnit("reader.service", host.UnitState{Load: "loaded", Active: "active", File: "enabled"})
	converge(t, h, holding("bad"))
	finding, err := Files{Record: "files", Reader: "reader.service"}.Extend(h, engine.Finding{}, errors.New("it doesn't answer"))
	must(t, enginetest.Apply(t, h.Machine, finding, err))
	if calls := h.Calls(); h.Exists(motd) || !finding.Changes[0].Disruptive() || !slices.Contains(calls, "restart reader.service") {
		t.Errorf("%v led to %q", finding.Changes, calls)
	}
}

func TestRecordOfVersionOneOpensAndOthersAreRefused(t *testing.T) {
	const entries = `,"entries":{"/etc/motd":{"before":{"digest":"nothing"},"written":["sha256:7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed"]}}}`
	for record, opens := range map[string]bool{`{"formatVersion":1` + entries: true, `{"formatVersion":2` + entries: false, "": false} {
		h := hosttest.New(t)
		h.Put(motd, "one")
		h.Put(Dir+"/files.json", record)
		err := enginetest.Fix(t, h.Machine, holding().check)
		if _, statErr := h.Stat(motd); fault.Failed(err) == opens || errors.Is(statErr, os.ErrNotExist) != opens {
			t.Errorf("%q: %v, %v", record, err, statErr)
		}
	}
}

func TestSecretInAFileFromBeforeTheRecordIsRemoved(t *testing.T) {
	h, rotated := hosttest.New(t), holding("two")
	rotated.Wanted[0].Secret = true
	h.Put(motd, "one")
	converge(t, h, holding("one"))
	converge(t, h, rotated)
	if warning := converge(t, h, holding()); h.Exists(motd) || host.HoldsSecret(h, motd) || warning != "" {
		t.Errorf("it is there: %t; warned %q", h.Exists(motd), warning)
	}
}

func TestOldCredentialNeverComesBackUnnoticed(t *testing.T) {
	none := Files{Record: "files", Unmarked: true}
	for name, c := range map[string]struct {
		before, spec  host.File
		want, warning string
	}{
		"a rotated key":  {host.File{Data: []byte("old"), Mode: 0o600}, host.File{Mode: 0o600}, "new", none.Record.copyPath(motd)},
		"a tighter mode": {host.File{Data: []byte("new")}, host.File{Mode: 0o600}, "new", "stays because the file that it replaced"},
		"moved to SSM":   {host.File{Data: []byte("old")}, host.File{Secret: true}, "old", "the file that it replaced is back"},
	} {
		t.Run(name, func(t *testing.T) {
			h, some := hosttest.New(t), none
			c.before.Path, c.spec.Path, c.spec.Data = motd, motd, []byte("new")
			some.Wanted = []host.File{c.spec}
			must(t, h.Write(c.before))
			for range 2 { // the file comes back to the spec, and leaves again
				converge(t, h, some)
				if warning := converge(t, h, none); h.Get(motd) != c.want || !strings.Contains(warning, c.warning) {
					t.Errorf("got %q, and warned %q", h.Get(motd), warning)
				}
			}
		})
	}
}
