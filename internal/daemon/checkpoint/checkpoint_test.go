package checkpoint

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

const bootIDPath = "/proc/sys/kernel/random/boot_id"

// finish records one done step, as a daemon that then exits would.
func finish(t *testing.T, h *hosttest.Host) {
	t.Helper()
	k := NewKeeper(h.Machine, "test")
	k.SetSteps([]engine.Step{{Name: "swap"}})
	k.Node().Put(engine.Status{Name: "swap", State: engine.Done, Applies: 1})
	k.Flush()
}

func TestRestartedDaemonGoesOnButRebootStartsAfresh(t *testing.T) {
	h := hosttest.New(t)
	h.Put(bootIDPath, "first\n")
	finish(t, h)
	if r := NewKeeper(h.Machine, "test").Record(); r.Ready() || r.Steps[0].Applies != 1 {
		t.Errorf("after a restart, want the history and not the result; got %+v", r.Steps)
	}

	h.Put(bootIDPath, "second\n")
	if err := h.Remove(LivePath); err != nil {
		t.Fatal(err)
	}
	if r := NewKeeper(h.Machine, "test").Record(); r.Ready() || len(r.Steps) > 0 {
		t.Errorf("after a reboot the record still says %+v", r.Steps)
	}
}

func TestDamagedCheckpointIsRebuiltAndReported(t *testing.T) {
	for name, content := range map[string]string{
		"empty": "", "truncated": `{"formatVersion": 1, "ste`, "garbage": "\x00\xff", "newer": `{"formatVersion": 2}`,
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			h.Put(Path, content)
			finish(t, h)
			r, err := Load(h)
			if err != nil || !r.Ready() || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], Path) {
				t.Errorf("got %+v, %v; want a ready record that names the damaged file", r, err)
			}
		})
	}
}

func TestUnwritableDiskStillShowsInStatusAndMends(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/var/lib", "a file where the directory should be")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		k := NewKeeper(h.Machine, "test")
		k.damaged = ""
		go k.Run(ctx, func(Record) {})
		k.Node().Put(engine.Status{Name: "swap", State: engine.Done, Applies: 1})
		time.Sleep(time.Second)
		if r, err := Load(h); err != nil || len(r.Steps) != 1 || len(r.Warnings) != 1 {
			t.Fatalf("got %+v, %v; want the step and a warning", r, err)
		}

		if err := h.Remove("/var/lib"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if r, err := load(h, Path); err != nil || len(r.Warnings) != 0 {
			t.Errorf("got %+v, %v; want it saved with no warning", r, err)
		}
	})
}

func TestAFailureShowsWhileOneCopyCantBeWritten(t *testing.T) {
	for name, c := range map[string]struct {
		path     string
		write    func(context.Context) error
		warnings int
	}{
		"the disk has stopped answering": {path: Path, write: func(ctx context.Context) error { <-ctx.Done(); return syscall.EIO }},
		"/run is full":                   {path: LivePath, write: func(context.Context) error { return syscall.ENOSPC }, warnings: 1},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			finish(t, h)
			synctest.Test(t, func(t *testing.T) {
				k := NewKeeper(h.Machine, "test")
				write := k.write
				k.write = func(name string, data []byte) error {
					if name == c.path {
						return c.write(t.Context())
					}
					return write(name, data)
				}
				var observedReady atomic.Bool
				go k.Run(t.Context(), func(r Record) { observedReady.Store(r.Ready()) })
				for _, state := range []engine.State{engine.Done, engine.Failed} {
					k.Node().Put(engine.Status{Name: "swap", State: state})
					time.Sleep(time.Second)
					r, err := Load(h)
					if want := state == engine.Done; err != nil || r.Ready() != want || observedReady.Load() != want || len(r.Warnings) != c.warnings {
						t.Errorf("with a step %s, status reads %+v, %v, and the metrics say ready: %t", state, r, err, observedReady.Load())
					}
				}
			})
		})
	}
}

func TestRoomForOnlyOneCopyInMemoryStartsNoLoop(t *testing.T) {
	h := hosttest.New(t)
	finish(t, h)
	synctest.Test(t, func(t *testing.T) {
		k := NewKeeper(h.Machine, "test")
		write := k.write
		var writes atomic.Int32
		k.write = func(name string, data []byte) error {
			if writes.Add(1); name == LivePath && h.Exists(LivePath) {
				return syscall.ENOSPC
			}
			return write(name, data)
		}
		go k.Run(t.Context(), func(Record) {})
		k.Node().Put(engine.Status{Name: "swap", State: engine.Failed})
		if time.Sleep(10 * time.Second); writes.Load() > 4 {
			t.Errorf("one change took %d writes", writes.Load())
		}
	})
}

func TestReadyNeedsTheWholeListButNoAdvisoryStep(t *testing.T) {
	r := Record{Steps: []engine.Status{{State: engine.Done}, {State: engine.Drifted}, {State: engine.Failed, Advisory: true}}}
	if r.Ready() {
		t.Error("ready before the list is known")
	}
	if r.Resolved = true; !r.Ready() {
		t.Error("not ready with only an advisory step failing")
	}
	if r.Steps[0].State = engine.Waiting; r.Ready() {
		t.Error("ready with a step waiting")
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"formatVersion":1,"resolved":true,"steps":[{"name":"join","state":"waiting","error":{"message":"x"}}]}`))
	f.Add([]byte(`{"formatVersion":1,"steps":[null],"bootTime":"2026-01-01T00:00:00Z"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Parse(data)
		if err != nil {
			return
		}
		written, err := json.Marshal(r)
		if err != nil {
			return // a time zone that Go reads and won't write
		}
		if again, err := Parse(written); err != nil || again.Ready() != r.Ready() {
			t.Errorf("what was read doesn't survive being written: %v", err)
		}
	})
}
