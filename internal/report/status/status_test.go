package status

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
)

func at(seconds float64) time.Time {
	return time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func done(name string, from, to float64, needs ...string) engine.Status {
	return engine.Status{Name: name, Needs: needs, State: engine.Done, Started: at(from), Finished: at(to), Applies: 1}
}

// stuck is a node whose fifth step, join, is waiting.
func stuck() checkpoint.Record {
	return checkpoint.Record{
		FormatVersion: 1, AgentVersion: "v1.0.0", PID: 7, BootID: "this", BootTime: at(0), Resolved: true,
		Identity: checkpoint.Identity{
			InstanceID: "i-0abc", Zone: "eu-west-1a", Address: "10.0.1.7", Cluster: "shop", ClusterID: "7f3a", Profile: "api", Role: "worker", NodeName: "api-1",
		},
		Steps: []engine.Status{
			done("identity", 4, 4.5), done("spec", 4.5, 5, "identity"), done("sysctls", 5, 5.25), done("containerd", 5, 9),
			{
				Name: "join", Needs: []string{"sysctls", "containerd"}, State: engine.Waiting, Started: at(9), Since: at(10),
				FirstError: &engine.Problem{Message: "no join data yet", Time: at(10)},
				Error: &engine.Problem{
					Message: "10.0.0.5:6443 does not answer", Time: at(15),
					Hint: "allow TCP to 10.0.0.5:6443 from this node: check security groups, network ACLs and routes",
				},
			},
			{Name: "ready", Needs: []string{"join"}, State: engine.Pending},
		},
	}
}

func ready() checkpoint.Record {
	r := stuck()
	r.Steps[4], r.Steps[5] = done("join", 9, 20), done("ready", 20, 21)
	return r
}

func machine(t *testing.T, r checkpoint.Record) *hosttest.Host {
	h := hosttest.New(t)
	h.Put("/proc/sys/kernel/random/boot_id", "this\n")
	h.Put("/proc/7/stat", "")
	put(t, h, r)
	return h
}

func put(t *testing.T, h *hosttest.Host, r checkpoint.Record) {
	data, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	h.Put(checkpoint.Path, string(data))
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), got); diff != "" {
		t.Errorf("(-want +got):\n%s\n%s", diff, got)
	}
}

func TestScreenSaysWhatIsAwaitedSinceWhenAndWhatToDo(t *testing.T) {
	same(t, Report{State: Waiting, Time: at(46), Record: stuck()}.Screen(false), `
api-1: waiting
cluster shop, ID 7f3a, profile api, role worker
i-0abc, eu-west-1a, 10.0.1.7, agent v1.0.0

  identity          500ms    sysctls           250ms    join            waiting
  spec              500ms    containerd         4.0s    ready           pending

join: waiting since 09:00:10 UTC (36.0s ago)
  10.0.0.5:6443 does not answer
  first: no join data yet (09:00:10 UTC)
  fix:   allow TCP to 10.0.0.5:6443 from this node: check security groups,
         network ACLs and routes
  next:  sudo agent logs join
`)
}

func TestTimelineMarksTheCriticalPath(t *testing.T) {
	same(t, Report{State: Waiting, Time: at(23), Record: stuck()}.Timeline(false), `
api-1: waiting
cluster shop, ID 7f3a, profile api, role worker
i-0abc, eu-west-1a, 10.0.1.7, agent v1.0.0

step               start    took  0ms                                      23.0s
(kernel boot)        0ms    4.0s  .........
identity            4.0s   500ms          ##
spec                4.5s   500ms           ##
sysctls             5.0s   250ms            -
containerd          5.0s    4.0s            #########
join                9.0s   14.0s                    ###########################>

# is the critical path; > has not finished
`)
}

func TestCriticalPathCrossesToTheStewardAndBack(t *testing.T) {
	gitOps := done("gitops", 9, 40, "control-plane")
	gitOps.Advisory, gitOps.Note = true, "root: Synced, Healthy"
	r := Report{Record: checkpoint.Record{
		Resolved: true,
		Steps:    []engine.Status{done("spec", 0, 1), done("control-plane", 1, 9), done("ready", 9, 15, "control-plane"), gitOps},
		Steward:  []engine.Status{done("join-data", 10, 11), done("argocd", 10, 20), done("root-app", 20, 30, "argocd")},
	}}
	var path []string
	for _, b := range r.bars() {
		if b.critical {
			path = append(path, b.Name)
		}
	}
	same(t, strings.Join(path, " "), "spec control-plane gitops argocd root-app")
	if screen := r.Screen(false); !strings.Contains(screen, "\ngitops: root: Synced, Healthy\n") {
		t.Errorf("the screen lacks the root Application:\n%s", screen)
	}
}

func TestNoTextOverflowsOrDrivesTheTerminal(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("aaaaaa \n\t\r\x1b\u009b\u202e한")), 0, 200, -1)
	rapid.Check(t, func(t *rapid.T) {
		r := stuck()
		join := &r.Steps[4]
		for _, field := range []*string{&r.NodeName, &r.Cluster, &join.Note, &join.Name, &join.Error.Message, &join.Error.Hint} {
			*field = text.Draw(t, "text")
		}
		report := Report{State: Waiting, Time: at(rapid.Float64Range(-1e3, 1e8).Draw(t, "now")), Record: r}
		for line := range strings.SplitSeq(report.Screen(false)+report.Timeline(false), "\n") {
			if textwidth.Cells(line) > columns || strings.ContainsFunc(line, func(c rune) bool { return !unicode.IsGraphic(c) }) {
				t.Fatalf("%q", line)
			}
		}
	})
}

func TestVerdictJudgesTheNodeAlone(t *testing.T) {
	gitOps := func(state engine.State, steward ...engine.Status) func(*checkpoint.Record) {
		return func(r *checkpoint.Record) {
			r.Role, r.Steward = "control-plane", steward
			r.Steps = append(r.Steps, engine.Status{Name: "gitops", Advisory: true, State: state})
		}
	}
	root := engine.Status{Name: "root-app", Needs: []string{"argocd"}}
	for name, test := range map[string]struct {
		edit         func(*checkpoint.Record)
		node, gitOps State
	}{
		"a worker":            {func(*checkpoint.Record) {}, Ready, Failed},
		"drift":               {func(r *checkpoint.Record) { gitOps(engine.Done)(r); r.Steps[2].State = engine.Drifted }, Ready, Ready},
		"a failed step":       {func(r *checkpoint.Record) { r.Steps[2].State = engine.Failed }, Failed, Failed},
		"no spec yet":         {func(r *checkpoint.Record) { r.Resolved = false }, Working, Working},
		"an earlier boot":     {func(r *checkpoint.Record) { r.BootID = "last" }, NotStarted, NotStarted},
		"a newer format":      {func(r *checkpoint.Record) { r.FormatVersion = 2 }, NotStarted, NotStarted},
		"a broken repository": {gitOps(engine.Waiting), Ready, Waiting},
		"a bad patch":         {gitOps(engine.Waiting, engine.Status{Name: "argocd", State: engine.Failed}, root), Ready, Failed},
		"a failed backup":     {gitOps(engine.Waiting, engine.Status{Name: "backup", State: engine.Failed}, root), Ready, Waiting},
	} {
		r := ready()
		test.edit(&r)
		report := Read(machine(t, r).View())
		if node, gitOps := report.toward(NodeReady), report.toward(GitOps); node != test.node || gitOps != test.gitOps {
			t.Errorf("%s: got %s and %s, want %s and %s", name, node, gitOps, test.node, test.gitOps)
		}
	}
}

func TestStatusWorksWithoutTheDaemon(t *testing.T) {
	gone := ready()
	gone.PID = 8
	for want, h := range map[string]*hosttest.Host{"the agent has not run": hosttest.New(t), "the daemon is not running": machine(t, gone)} {
		if got := Read(h.View()).Screen(false); !strings.Contains(got, want) || !strings.Contains(got, "systemctl start nodeboot") {
			t.Errorf("want %q and its remedy in:\n%s", want, got)
		}
	}
}

func TestWaitEndsAtTheGoalOrTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := machine(t, stuck())
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		var out bytes.Buffer
		if state, err := Show(ctx, h.View(), &out, Options{Wait: NodeReady}); state != Waiting || err != nil || strings.Count(out.String(), "api-1: waiting") != 1 {
			t.Errorf("at the timeout: %s, %v\n%s", state, err, &out)
		}
		if strings.Contains(out.String(), "\x1b") {
			t.Error("colour, though the output is no terminal")
		}

		out.Reset()
		time.AfterFunc(1100*time.Millisecond, func() { put(t, h, ready()) })
		state, err := Show(t.Context(), h.View(), &out, Options{Wait: NodeReady, Watch: true, JSON: true})
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if state != Ready || err != nil || len(lines) != 2 || !strings.HasPrefix(lines[1], `{"state":"ready"`) {
			t.Errorf("want one line for each change: %s, %v\n%s", state, err, &out)
		}
	})
}

func TestConsoleHearsOfEachTroubleOnceAndMetricsFollow(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/dev/console", "")
	announcer := NewAnnouncer(h.Machine, slog.New(slog.DiscardHandler))
	defer announcer.Close()
	failed := stuck()
	failed.Steps[4].State, failed.Steps[4].Error = engine.Failed, &engine.Problem{Message: "two\nlines\x1b"}
	ordinary := stuck()
	ordinary.Steps[4].Error.Hint = ""
	last := ready()
	last.Profile = `a"b`
	for _, r := range []checkpoint.Record{ordinary, failed, failed, ready(), last} {
		announcer.Observe(r)
	}
	same(t, h.Get("/dev/console"), "nodeboot: join: failed: two lines\ufffd\nnodeboot: the node is ready\n")
	for _, want := range []string{
		"\nnodeboot_ready 1\n", `profile="a\"b"`, `nodeboot_step_state{step="join",state="failed"} 0`, `nodeboot_step_duration_seconds{step="join"} 11`,
	} {
		if got := h.Get(MetricsPath); !strings.Contains(got, want) {
			t.Errorf("no %s in:\n%s", want, got)
		}
	}
}

func TestNodeIsNotReadyWithoutItsDaemon(t *testing.T) {
	h := machine(t, ready())
	if r := Read(h); r.State != Ready {
		t.Fatalf("with its daemon, the node is %s", r.State)
	}
	if err := errors.Join(h.Remove("/proc/7/stat"), h.Remove("/proc/7")); err != nil {
		t.Fatal(err)
	}
	if r := Read(h); r.State != NotStarted || !strings.HasPrefix(r.Screen(false), "api-1: daemon not running") {
		t.Errorf("got %s:\n%s", r.State, r.Screen(false))
	}
}

func TestOnlyAClusterThatTakesNoWritesMakesAControlPlaneUnready(t *testing.T) {
	for broken, want := range map[string]State{"": Ready, "steward": Ready, "writes": Waiting} {
		record := ready()
		for _, name := range []string{"steward", "writes"} {
			s := done(name, 21, 22)
			if s.Health, s.Advisory = engine.ClusterHealth, name != "writes"; name == broken {
				s.State, s.Error = engine.Waiting, &engine.Problem{Message: "it is broken"}
			}
			record.Steps = append(record.Steps, s)
		}
		r := Read(machine(t, record))
		says := strings.Contains(r.Screen(false), "The cluster is not healthy: "+broken+" is waiting")
		if r.State != want || *r.ClusterHealthy != (broken == "") || says == *r.ClusterHealthy {
			t.Errorf("with %q broken, the node is %s:\n%s", broken, r.State, r.Screen(false))
		}
	}
}

func TestFirstErrorIsDroppedOnceItIsOld(t *testing.T) {
	if screen := (Report{State: Waiting, Time: at(3600), Record: stuck()}).Screen(false); strings.Contains(screen, "first:") {
		t.Errorf("an hour later:\n%s", screen)
	}
}
