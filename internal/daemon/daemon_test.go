package daemon

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// file is a step that writes content to /NAME.
func file(name, content string, disruptive bool) engine.Step {
	return engine.Step{Name: name, Check: func(_ context.Context, v host.View) (engine.Finding, error) {
		finding, err := engine.Files(v, host.File{Path: "/" + name, Data: []byte(content)})
		for i := range finding.Changes {
			if disruptive {
				finding.Changes[i].Restarts = "kubelet"
			}
		}
		return finding, err
	}}
}

func failing(name string) engine.Step {
	return engine.Step{Name: name, Check: func(context.Context, host.View) (engine.Finding, error) {
		time.Sleep(time.Second)
		return engine.Finding{}, fault.Fail("broken").Hint("fix it")
	}}
}

// rig is a daemon whose work comes from the test, in place of a Poller's.
type rig struct {
	*Daemon
	t    *testing.T
	work chan Work
	stop func()
}

func newRig(t *testing.T, h *hosttest.Host) *rig {
	d := &Daemon{Machine: h.Machine, Keeper: checkpoint.NewKeeper(h.Machine, "test"), Log: slog.New(slog.DiscardHandler)}
	return &rig{Daemon: d, t: t, work: make(chan Work, 1)}
}

func (r *rig) run(ctx context.Context) error {
	return r.Run(ctx, []engine.Step{{
		Name:  "spec",
		Check: func(context.Context, host.View) (engine.Finding, error) { return engine.Finding{}, nil },
		Watch: func(ctx context.Context, _ func()) {
			for {
				select {
				case work := <-r.work:
					work.Interval = time.Minute
					r.Assign(work)
				case <-ctx.Done():
					return
				}
			}
		},
	}})
}

// start runs a daemon until its stop is called, and gives it time to settle.
func start(t *testing.T, h *hosttest.Host, work Work, steps ...engine.Step) *rig {
	r := newRig(t, h)
	ctx, cancel := context.WithCancel(t.Context())
	over := make(chan error)
	go func() { over <- r.run(ctx) }()
	r.stop = func() {
		cancel()
		if err := <-over; err != nil {
			t.Error(err)
		}
	}
	r.publish(work, steps...)
	return r
}

func (r *rig) publish(work Work, steps ...engine.Step) {
	work.Steps = steps
	r.work <- work
	time.Sleep(10 * time.Second)
}

func (r *rig) status(step string) engine.Status { return r.Keeper.Node().Get(step) }

func TestRestartWaitsForTheNextBootAndTheRestIsMadeAtOnce(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		second := []engine.Step{file("sysctl", "2", false), file("kubelet", "2", true)}
		r := start(t, h, Work{}, file("sysctl", "1", false), file("kubelet", "1", true))
		r.publish(Work{}, second...)
		r.stop()
		if record, _ := checkpoint.Load(h); h.Get("/sysctl") != "2" || h.Get("/kubelet") != "1" || r.status("kubelet").Held != heldDisruptive || !record.Ready() {
			t.Fatalf("got %+v", record.Steps)
		}

		if err := h.Write(host.File{Path: checkpoint.Path, Absent: true}, host.File{Path: checkpoint.LivePath, Absent: true}); err != nil {
			t.Fatal(err)
		}
		start(t, h, Work{}, second...).stop()
		if h.Get("/kubelet") != "1" {
			t.Fatal("losing the checkpoint set off a restart")
		}

		if err := h.Rename(host.RunDir, "/lost-at-reboot"); err != nil {
			t.Fatal(err)
		}
		start(t, h, Work{}, second...).stop()
		if h.Get("/kubelet") != "2" {
			t.Error("the change was not made at the next boot")
		}
	})
}

func TestReportModeBootstrapsAndThenRepairsNothing(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		r := start(t, h, Work{ReportOnly: true}, file("sysctl", "1", false))
		defer r.stop()
		r.publish(Work{ReportOnly: true}, file("sysctl", "2", false))
		time.Sleep(time.Hour)
		if got := h.Get("/sysctl"); got != "1" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAdoptedNodeIsNeverRepaired(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		r := start(t, h, Work{Identity: checkpoint.Identity{Adopted: true}}, file("sysctl", "1", false))
		r.stop()
		if s := r.status("sysctl"); h.Exists("/sysctl") || s.State != engine.Drifted {
			t.Errorf("got %+v", s)
		}
	})
}

func TestRestartedDaemonCountsNoResultThatItHasNotSeen(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		later := file("later", "", false)
		later.Needs = []string{"first"}
		before := start(t, h, Work{}, file("first", "", false), later)
		before.stop()

		after := start(t, h, Work{}, failing("first"), later)
		defer after.stop()
		if s := after.status("later"); s.State != engine.Pending || !s.Finished.Equal(before.status("later").Finished) {
			t.Errorf("want it pending, with its timings kept; got %+v", s)
		}
	})
}

// controlPlane returns work whose steward notes each version of its steps that runs.
func controlPlane(cluster *kubetest.Cluster, ran *atomic.Value, version string) Work {
	return Work{Steward: &Steward{
		After: "control-plane", Election: kube.Election{Client: cluster.Client, Identity: "i-me"},
		Steps: func() ([]engine.Step, []string) {
			return []engine.Step{{Name: "join-data", Check: func(context.Context, host.View) (engine.Finding, error) {
				ran.Store(version)
				return engine.Finding{}, nil
			}}}, nil
		},
	}}
}

const joined = `{"format": 1, "stage": "joined"}`

func TestStewardStartsOnceJoinedAndKeepsItsTermAcrossASpecChange(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		cluster, ran := kubetest.New(t), &atomic.Value{}
		r := start(t, h, controlPlane(cluster, ran, "1"), failing("control-plane"))
		if calls := cluster.Typed.Actions(); len(calls) > 0 {
			t.Errorf("before joining it called %v", calls)
		}
		join := file(state.JoinPath[1:], joined, false)
		join.Name = "control-plane"
		r.publish(controlPlane(cluster, ran, "2"), join)
		cluster.Typed.ClearActions()
		r.publish(controlPlane(cluster, ran, "3"), join)
		onlyRenewed := !slices.ContainsFunc(cluster.Typed.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() != "update" })
		if note := r.status("lease").Note; ran.Load() != "3" || !onlyRenewed || note != "the steward is i-me" {
			t.Errorf("ran %v, noted %q, called %v", ran.Load(), note, cluster.Typed.Actions())
		}
		r.stop()
		if record, _ := checkpoint.Load(h); len(record.Steward) != 0 {
			t.Errorf("after its term, the record has %+v", record.Steward)
		}
	})
}

func TestJoinedControlPlaneIsStewardWhateverItsOwnStepsDo(t *testing.T) {
	h := hosttest.New(t)
	h.Put(state.JoinPath, joined)
	synctest.Test(t, func(t *testing.T) {
		join, renewal := file("control-plane", "", false), file("certificates", "", false)
		join.Needs, renewal.Needs, renewal.Mode = []string{"containerd"}, []string{"control-plane"}, engine.Duty
		ran := &atomic.Value{}
		defer start(t, h, controlPlane(kubetest.New(t), ran, "1"), failing("containerd"), join, renewal).stop()
		if ran.Load() != "1" || !h.Exists("/certificates") {
			t.Errorf("the steward ran %v; renewed: %t", ran.Load(), h.Exists("/certificates"))
		}
	})
}

func TestLeaseThatCannotBeWrittenShowsInStatus(t *testing.T) {
	h := hosttest.New(t)
	h.Put(state.JoinPath, joined)
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		cluster.Typed.PrependReactor("create", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("a webhook says no")
		})
		r := start(t, h, controlPlane(cluster, &atomic.Value{}, "1"), file("control-plane", "", false))
		defer r.stop()
		if s := r.status("lease"); s.State != engine.Waiting || !strings.Contains(s.Error.Message, "a webhook says no") {
			t.Errorf("got %+v", s)
		}
	})
}

func TestOnceJudgesByWhatItSeesItself(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		once := func(ctx context.Context, step engine.Step) error {
			r := newRig(t, h)
			r.Once = true
			r.work <- Work{Steps: []engine.Step{step}}
			return r.run(ctx)
		}
		if err := once(t.Context(), file("a", "1", false)); err != nil || h.Get("/a") != "1" {
			t.Fatal(err)
		}
		if err := once(t.Context(), failing("a")); !fault.Failed(err) || fault.Remedy(err) != "fix it" {
			t.Errorf("got %v", err)
		}
		soon, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		if err := once(soon, failing("a")); !errors.Is(err, ErrInterrupted) {
			t.Errorf("when stopped early, got %v", err)
		}
	})
}
