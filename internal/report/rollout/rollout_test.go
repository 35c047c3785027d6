package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
	"github.com/nodeboot/nodeboot/internal/report/textwidth"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const (
	oldSpec = "name: demo\n"
	newSpec = "name: demo\nkubernetes: {version: 1.34.3}\n"
)

var oldName, newName = revision.Name([]byte(oldSpec)), revision.Name([]byte(newSpec))

// world is a cluster whose rollout of oldSpec is done. The test writes what its steward would.
type world struct {
	*awstest.AWS
	t       *testing.T
	cluster *Cluster
	records *rendezvous.Records
	account rendezvous.Rollout
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{AWS: awstest.New(), t: t}
		w.cluster = &Cluster{Name: "demo", Store: rendezvous.New(ssm.New(w.Session()), "/nodeboot/demo"), EC2: ec2.New(w.Session())}
		w.records = rendezvous.New(&w.Parameters, "/nodeboot/demo").Records("7f3a")
		w.Parameters.Set("/nodeboot/demo/id", "7f3a")
		w.publish(oldSpec)
		baseline := rendezvous.Baseline{Revision: oldName, Kubernetes: "1.33.4"}
		w.account = rendezvous.Rollout{Seen: oldName, Target: oldName, Addons: oldName, Phase: rendezvous.Done, ControlPlanes: baseline, Workers: baseline}
		w.steward(func(*rendezvous.Rollout) {})
		test(t, w)
	})
}

func (w *world) publish(text string) { w.Parameters.Set("/nodeboot/demo/spec", text) }

func (w *world) steward(change func(*rendezvous.Rollout)) {
	change(&w.account)
	if err := w.records.PutRollout(w.t.Context(), w.account); err != nil {
		w.t.Error(err)
	}
}

// upgrading begins the rollout of newSpec.
func upgrading(a *rendezvous.Rollout) {
	a.Seen, a.Target, a.Upgrade, a.Phase, a.Stage = newName, newName, "1.34.3", rendezvous.Going, "workers"
	a.Began, a.Moved, a.Nodes = time.Now(), time.Now(), 2
}

func id(n int) string { return fmt.Sprintf("i-0a1b2c3d4e5f6%04x", n) }

func (w *world) node(n int, state, revision, version string) {
	status := ec2.Status{
		Cluster: "demo", Profile: "worker", State: state, Written: time.Now(),
		Runs: ec2.Software{Revision: revision, Kubernetes: version, Kubelet: version, Containerd: "2.3.7"},
	}
	w.SetInstance(ec2.Instance{ID: id(n), State: ec2.Running, Tags: map[string]string{"Name": fmt.Sprint("web-", n), ec2.StatusTag: status.String()}})
}

func (w *world) status() Status {
	w.t.Helper()
	status, err := w.cluster.Status(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	return status
}

// wantText compares text in which OLD and NEW stand for the revisions' names.
func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got = strings.NewReplacer(oldName, "OLD", newName, "NEW").Replace(got); "\n"+got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestScreenOfFiveThousandNodes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(newSpec)
		w.steward(func(a *rendezvous.Rollout) {
			upgrading(a)
			a.Phase, a.Why, a.Hint = rendezvous.Halted, "web-7 went back: kubelet said\n\x1b[2Jpassword=hunter22", "correct the spec"
			a.Updated, a.Nodes, a.Turns = 2, 5000, []rendezvous.TurnHolder{{Instance: id(7), Stage: "recovering"}}
		})
		w.node(1, ec2.StatusReady, newName, "1.34.3")
		w.node(2, ec2.StatusReady, newName, "1.34.3")
		w.node(3, ec2.StatusReady, oldName, "1.33.4")
		w.node(7, ec2.StatusFailed, oldName, "1.33.4")
		time.Sleep(4 * time.Minute)
		status := w.status()
		for len(status.Nodes) < 5000 {
			status.Nodes = append(status.Nodes, status.Nodes[2])
		}
		wantText(t, status.Screen(false), `
The upgrade to Kubernetes 1.34.3 (revision NEW) is halted
  stage workers, 2 of 5000 nodes updated, began 4m ago, moved 4m ago
  turn: i-0a1b2c3d4e5f60007 (web-7): recovering
  why:  web-7 went back: kubelet said
        `+"\ufffd"+`[2Jpassword=[redacted]
  fix:  correct the spec

4998 on revision OLD, Kubernetes 1.33.4, containerd 2.3.7
i-0a1b2c3d4e5f60007  web-7  worker   failed  4m ago
i-0a1b2c3d4e5f60003  web-3  worker   ready   4m ago
and 4996 more (4996 worker)

2 on revision NEW, Kubernetes 1.34.3, containerd 2.3.7
i-0a1b2c3d4e5f60001  web-1  worker   ready   4m ago
i-0a1b2c3d4e5f60002  web-2  worker   ready   4m ago
`)
		if lines := strings.Count(status.Screen(true), "\n"); lines < 5000 {
			t.Errorf("--all gave %d lines", lines)
		}
		for n := range status.Nodes {
			status.Nodes[n] = fleet.Instance{InstanceID: id(n), Name: strings.Repeat("서", 99), Software: ec2.Software{Kubelet: fmt.Sprint(n)}}
		}
		screen := status.Screen(false)
		for line := range strings.SplitSeq(screen, "\n") {
			if textwidth.Cells(line) > 80 || strings.Count(screen, "\n") > 36 {
				t.Fatalf("5,000 nodes that all differ:\n%s", screen)
			}
		}
	})
}

func TestStatusNeverGivesTheResultOfTheRolloutBefore(t *testing.T) {
	for why, act := range map[string]func(*world) error{
		"the steward has yet to see it": func(w *world) error { w.publish(newSpec); return nil },
		"the steward has yet to take the request to resume": func(w *world) error {
			return w.records.PutRequest(w.t.Context(), rendezvous.Request{ID: time.Now().UnixMilli(), Verb: rendezvous.VerbResume})
		},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.steward(func(a *rendezvous.Rollout) { a.Phase, a.Why, a.Hint = rendezvous.Halted, "old trouble", "old advice" })
			time.Sleep(time.Hour)
			if err := act(w); err != nil {
				t.Fatal(err)
			}
			if s := w.status(); s.Phase != rendezvous.Going || s.Why != why || s.Hint != "" {
				t.Errorf("got %+v, want %q", s, why)
			}
			time.Sleep(61 * time.Second)
			if s := w.status(); s.Phase != rendezvous.Going || !strings.Contains(s.Why, "no steward") || s.Hint != "see agent fleet demo" {
				t.Errorf("after a minute, got %+v", s)
			}
		})
	}
}

func TestStatusNeedsNeitherEC2NorAReadableRequest(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.Deny("DescribeInstances")
		w.Parameters.Set("/nodeboot/demo/state/7f3a/request", "{")
		if s := w.status(); s.Phase != rendezvous.Done || len(s.Warnings) != 2 || s.Nodes == nil {
			t.Errorf("got %+v", s)
		}
	})
}

func TestFoundedClusterWithNoAccountMayHaveAnOldAgent(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.Parameters.Delete("/nodeboot/demo/join/7f3a/rollout")
		w.Parameters.Set("/nodeboot/demo/state/7f3a/cluster", `{"format":1,"founder":"i-0","caHash":"sha256:`+strings.Repeat("0", 64)+`"}`)
		if s := w.status(); s.Phase != rendezvous.Going || !strings.Contains(s.Why, "too old") {
			t.Errorf("got %+v", s)
		}
	})
}

func TestWaitTellsOfEachNodeAndOutlastsAnOutage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.node(1, ec2.StatusReady, oldName, "1.33.4")
		w.node(2, ec2.StatusReady, oldName, "1.33.4")
		w.publish(newSpec)
		turn := func(n int, stage string) func() {
			return func() {
				w.steward(func(a *rendezvous.Rollout) {
					a.Updated, a.Turns = n-1, []rendezvous.TurnHolder{{Instance: id(n), Stage: stage}}
				})
			}
		}
		var doneAt time.Time
		go func() {
			for _, event := range []func(){
				func() { w.steward(upgrading) },
				turn(1, "draining"), turn(1, "applying"),
				func() { w.node(1, ec2.StatusReady, newName, "1.34.3") },
				func() { w.Parameters.Set("/nodeboot/demo/spec", `{"format":1,"parts":3}`) },
				func() { w.publish(newSpec) },
				turn(2, ""),
				func() {
					w.node(2, ec2.StatusReady, newName, "1.34.3")
					doneAt = time.Now()
					w.steward(func(a *rendezvous.Rollout) { a.Phase = rendezvous.Done })
				},
			} {
				time.Sleep(15*time.Second + time.Millisecond)
				event()
			}
		}()
		var lines strings.Builder
		status, err := w.cluster.Wait(t.Context(), func(line string) { lines.WriteString(line + "\n") })
		if err != nil || status.Phase != rendezvous.Done || time.Since(doneAt) > pace || len(status.Nodes) != 2 {
			t.Errorf("got %+v, %v, %s after the end", status, err, time.Since(doneAt))
		}
		wantText(t, lines.String(), `
The rollout of revision NEW is going
the steward has yet to see it
The upgrade to Kubernetes 1.34.3 (revision NEW) is going: stage workers, 0 of 2 nodes updated
i-0a1b2c3d4e5f60001 (web-1): draining
i-0a1b2c3d4e5f60001 (web-1): applying
i-0a1b2c3d4e5f60001 (web-1): runs revision NEW, Kubernetes 1.34.3, containerd 2.3.7
warning: the spec is only partly stored: SSM has no /nodeboot/demo/spec-parts/0 yet
The upgrade to Kubernetes 1.34.3 (revision NEW) is going: stage workers, 1 of 2 nodes updated
i-0a1b2c3d4e5f60002 (web-2): has yet to accept its turn
i-0a1b2c3d4e5f60002 (web-2): runs revision NEW, Kubernetes 1.34.3, containerd 2.3.7
`)
		// A listing is two calls, and a look at SSM three.
		calls := strings.Join(w.Calls(), " ")
		if listings, reads := strings.Count(calls, "DescribeInstances"), strings.Count(calls, "GetParameters"); listings > 2*14 || reads > 3*66 {
			t.Errorf("%d calls to EC2 and %d to SSM in two minutes", listings, reads)
		}
	})
}

func TestWaitEndsAtItsLimitOrOnADenial(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.publish(newSpec)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		if status, err := w.cluster.Wait(ctx, func(string) {}); err != nil || status.Phase != rendezvous.Going {
			t.Errorf("got %+v, %v", status, err)
		}
		w.Deny("GetParameters")
		if _, err := w.cluster.Wait(t.Context(), func(string) {}); err == nil {
			t.Error("a denial was not reported")
		}
	})
}

// ask makes a request, which the steward answers after 9 seconds unless answer is nil.
func (w *world) ask(verb rendezvous.Verb, profile string, answer func(*rendezvous.Rollout)) (said string, request rendezvous.Request, err error) {
	if answer != nil {
		defer time.AfterFunc(9*time.Second, func() {
			taken, _ := w.records.Request(w.t.Context())
			w.steward(func(a *rendezvous.Rollout) { a.Handled, a.Refusal = taken.ID, ""; answer(a) })
		}).Stop()
	}
	err = w.cluster.Ask(w.t.Context(), verb, profile, func(text string) { said += text })
	request, _ = w.records.Request(w.t.Context())
	return said, request, err
}

func TestRequestIsAnsweredRefusedOrLeftStored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		want := rendezvous.Request{ID: time.Now().UnixMilli(), Verb: rendezvous.VerbReboot, Revision: oldName, Profile: "worker"}
		_, request, err := w.ask(rendezvous.VerbReboot, "worker", func(a *rendezvous.Rollout) { a.Refusal = "etcd is unwell" })
		if request != want || err == nil || !strings.Contains(err.Error(), "refused to reboot: etcd is unwell") || !strings.Contains(w.status().Refusal, "etcd is unwell") {
			t.Errorf("got %+v, %v", request, err)
		}

		// Somebody whose clock is fast has asked before, and the request has since been damaged.
		w.steward(func(a *rendezvous.Rollout) { a.Handled = 2 * want.ID })
		w.Parameters.Set("/nodeboot/demo/state/7f3a/request", "{")
		began := time.Now()
		if _, request, err = w.ask(rendezvous.VerbReboot, "", nil); !errors.Is(err, ErrNotTaken) || request.ID != 2*want.ID+1 || time.Since(began) != patience {
			t.Errorf("with no steward, got %+v, %v after %s", request, err, time.Since(began))
		}

		said, request, err := w.ask(rendezvous.VerbPause, "", func(a *rendezvous.Rollout) { a.Phase = rendezvous.Paused })
		if err != nil || request.ID != 2*want.ID+2 || !strings.Contains(said, "replaces a request to reboot") || !strings.Contains(said, "Rollouts are paused") {
			t.Errorf("got %q, %+v, %v", said, request, err)
		}
		if _, _, err = w.ask(rendezvous.VerbPause, "", func(a *rendezvous.Rollout) { a.Handled++ }); err == nil || !strings.Contains(err.Error(), "a later request") {
			t.Errorf("overtaken, got %v", err)
		}
	})
}

func TestResumeSaysWhatItAcceptsOfThePublishedRevision(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steward(func(a *rendezvous.Rollout) { a.Phase, a.Why = rendezvous.Paused, "an older question" })
		w.publish(newSpec)
		time.AfterFunc(5*time.Second, func() {
			w.steward(func(a *rendezvous.Rollout) {
				upgrading(a)
				a.Phase, a.Why = rendezvous.Paused, "rollout.mode is manual"
			})
		})
		said, request, err := w.ask(rendezvous.VerbResume, "", func(a *rendezvous.Rollout) { a.Phase, a.Why = rendezvous.Going, "" })
		if err != nil || request.Revision != newName {
			t.Errorf("got %+v, %v", request, err)
		}
		wantText(t, said, `
Accepting: rollout.mode is manual
The upgrade to Kubernetes 1.34.3 (revision NEW) is going.
To follow it: agent rollout status demo --wait
`)
	})
}

func TestStatusTellsOfARebootThatWasCutShort(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steward(func(a *rendezvous.Rollout) { a.Unrebooted = rendezvous.Unrebooted{Nodes: 2, Profile: "worker"} })
		if warnings := w.status().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "2 of the nodes left; to begin it again: agent rollout reboot demo --profile worker") {
			t.Errorf("got %q", warnings)
		}
	})
}

func TestRebootWaitsForAnyOtherRollout(t *testing.T) {
	for name, c := range map[string]struct {
		published string
		change    func(*rendezvous.Rollout)
		stored    bool
	}{
		"done":                   {oldSpec, func(*rendezvous.Rollout) {}, true},
		"paused for differences": {oldSpec, func(a *rendezvous.Rollout) { a.Phase = rendezvous.Paused }, true},
		"a paused reboot":        {oldSpec, func(a *rendezvous.Rollout) { a.Phase, a.Reboot = rendezvous.Paused, &rendezvous.Reboot{ID: 1} }, false},
		"a paused revision":      {newSpec, func(a *rendezvous.Rollout) { a.Phase, a.Seen, a.Target = rendezvous.Paused, newName, newName }, false},
		"an unseen revision":     {newSpec, func(*rendezvous.Rollout) {}, false},
		"going":                  {newSpec, upgrading, false},
		"halted":                 {oldSpec, func(a *rendezvous.Rollout) { a.Phase = rendezvous.Halted }, false},
	} {
		inWorld(t, func(t *testing.T, w *world) {
			w.publish(c.published)
			w.steward(c.change)
			if _, request, err := w.ask(rendezvous.VerbReboot, "", func(*rendezvous.Rollout) {}); (request.ID != 0) != c.stored || (err == nil) != c.stored {
				t.Errorf("%s: got %+v, %v", name, request, err)
			}
		})
	}
}

func TestPrefixMustNameOneRevision(t *testing.T) {
	s := State{Unreadable: errors.New("damaged")}
	s.Account.History = []rendezvous.Revision{{Name: "7f3a0000"}, {Name: "7f3b0000"}}
	if name, err := s.Resolve("7f3b"); err != nil || name != "7f3b0000" {
		t.Errorf("got %s, %v", name, err)
	}
	if _, err := s.Resolve("7f3"); err == nil || !strings.Contains(err.Error(), "7f3a0000, 7f3b0000") {
		t.Errorf("got %v", err)
	}
}

func TestHistoryShowsAlsoARevisionThatWasRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.steward(func(a *rendezvous.Rollout) {
			a.Seen, a.Phase = newName, rendezvous.Halted
			a.History = []rendezvous.Revision{{Name: "0badc0de", Time: time.Now()}, {Name: oldName, Slot: 1, Time: time.Now(), Outcome: rendezvous.Done}}
		})
		time.Sleep(time.Hour)
		w.publish(newSpec)
		s, err := w.cluster.Read(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, s.History().Screen(), `
REVISION  TIME (UTC)           KUBERNETES  OUTCOME
0badc0de  2000-01-01 00:00:00  -           superseded
OLD  2000-01-01 00:00:00  -           done (last completed)
NEW  2000-01-01 01:00:00  1.34.3      halted (published)
`)
	})
}
