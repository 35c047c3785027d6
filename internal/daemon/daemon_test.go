package daemon

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

type source struct {
	mu       sync.Mutex
	work     Work
	outdated chan struct{}
}

func (*source) Steps() []engine.Step { return nil }

func (s *source) Work(context.Context) (Work, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.work, nil
}

func (s *source) set(w Work, steps ...engine.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated != nil {
		close(s.outdated)
	}
	s.outdated = make(chan struct{})
	w.Outdated, w.Interval, w.Steps = s.outdated, time.Minute, func() []engine.Step { return steps }
	s.work = w
}

// file is a step that writes content to /NAME.
func file(name, content string, disruptive bool) engine.Step {
	f := host.File{Path: "/" + name, Data: []byte(content)}
	return engine.Step{
		Name: name,
		Check: func(_ context.Context, v host.View) (engine.Finding, error) {
			changes, err := host.Diff(v, f)
			for i := range changes {
				changes[i].Disruptive = disruptive
			}
			return engine.Found(changes, err)
		},
		Apply: func(_ context.Context, m *host.Machine) error { return m.Write(f) },
	}
}

func newDaemon(h *hosttest.Host, s *source) *Daemon {
	return &Daemon{Machine: h.Machine, Keeper: checkpoint.NewKeeper(h.Machine, "test"), Source: s, Log: slog.New(slog.DiscardHandler)}
}

// start runs a daemon until stop is called, and gives it time to settle.
func start(t *testing.T, h *hosttest.Host, s *source) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	over := make(chan error)
	go func() { over <- newDaemon(h, s).Run(ctx) }()
	time.Sleep(10 * time.Second)
	return func() {
		cancel()
		if err := <-over; err != nil {
			t.Error(err)
		}
	}
}

func TestRestartWaitsForTheNextBootAndTheRestIsMadeAtOnce(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		s := &source{}
		s.set(Work{}, file("sysctl", "1", false), file("kubelet", "1", true))
		stop := start(t, h, s)
		s.set(Work{}, file("sysctl", "2", false), file("kubelet", "2", true))
		time.Sleep(time.Second)
		stop()
		if r, _ := checkpoint.Load(h); h.Get("/sysctl") != "2" || h.Get("/kubelet") != "1" || r.Steps[1].Held != heldDisruptive || !r.Ready() {
			t.Fatalf("got %+v", r.Steps)
		}

		if err := h.Write(host.File{Path: checkpoint.Path, Absent: true}, host.File{Path: checkpoint.LivePath, Absent: true}); err != nil {
			t.Fatal(err)
		}
		start(t, h, s)()
		if h.Get("/kubelet") != "1" {
			t.Fatal("losing the checkpoint set off a restart")
		}

		if err := h.Rename(host.RunDir, "/lost-at-reboot"); err != nil {
			t.Fatal(err)
		}
		start(t, h, s)()
		if h.Get("/kubelet") != "2" {
			t.Error("the change was not made at the next boot")
		}
	})
}

func TestReportModeBootstrapsAndThenRepairsNothing(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		s := &source{}
		s.set(Work{ReportOnly: true}, file("sysctl", "1", false))
		defer start(t, h, s)()
		s.set(Work{ReportOnly: true}, file("sysctl", "2", false))
		time.Sleep(time.Hour)
		if got := h.Get("/sysctl"); got != "1" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAdoptedNodeIsNeverRepaired(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		s := &source{}
		s.set(Work{Identity: checkpoint.Identity{Adopted: true}}, file("sysctl", "1", false))
		start(t, h, s)()
		if r, _ := checkpoint.Load(h); h.Exists("/sysctl") || r.Steps[0].State != engine.Drifted {
			t.Errorf("got %+v", r.Steps)
		}
	})
}

func TestStewardKeepsItsTermAcrossASpecChange(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		terms := 0
		work := func(content string) Work {
			return Work{Steward: &Steward{
				After: "control-plane",
				Steps: func() []engine.Step { return []engine.Step{file("calico", content, false)} },
				Lead: func(ctx context.Context, run func(context.Context)) {
					if terms++; !h.Exists("/control-plane") {
						t.Error("competed for the Lease before joining")
					}
					run(ctx)
				},
			}}
		}
		s := &source{}
		s.set(work("1"), file("control-plane", "", false))
		stop := start(t, h, s)
		s.set(work("2"), file("control-plane", "", false))
		time.Sleep(time.Second)
		stop()
		if r, _ := checkpoint.Load(h); terms != 1 || h.Get("/calico") != "2" || len(r.Steward) != 0 {
			t.Errorf("%d terms, calico %s, steward's record %+v", terms, h.Get("/calico"), r.Steward)
		}
	})
}

func TestOnceJudgesByWhatItSeesItself(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		s := &source{}
		once := func(step engine.Step) error {
			s.set(Work{}, step)
			d := newDaemon(h, s)
			d.Once = true
			return d.Run(t.Context())
		}
		if err := once(file("a", "1", false)); err != nil || h.Get("/a") != "1" {
			t.Fatal(err)
		}
		err := once(engine.Step{Name: "a", Check: func(context.Context, host.View) (engine.Finding, error) {
			time.Sleep(time.Second)
			return engine.Finding{}, fault.Fail("broken").Hint("mend it")
		}})
		if !fault.Failed(err) || fault.Remedy(err) != "mend it" {
			t.Errorf("got %v", err)
		}
	})
}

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
