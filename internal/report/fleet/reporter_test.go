package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
)

func TestSummaryHasAllTroublesWorstFirst(t *testing.T) {
	step := func(name string, state engine.State, advisory bool) engine.Status {
		s := engine.Status{Name: name, State: state, Advisory: advisory, Held: "held"}
		if state == engine.Waiting || state == engine.Failed {
			s.Error = &engine.Problem{Message: "why"}
		}
		return s
	}
	for want, steps := range map[string][]engine.Status{
		"failed b why | a: why":       {step("a", engine.Waiting, false), step("b", engine.Failed, false)},
		"waiting b why":               {step("a", engine.Running, false), step("b", engine.Waiting, false)},
		"waiting a why | b: why":      {step("a", engine.Waiting, false), step("b", engine.Failed, true)},
		"working a b: why":            {step("a", engine.Running, false), step("b", engine.Failed, true)},
		"ready b why":                 {step("a", engine.Done, false), step("b", engine.Failed, true)},
		"ready a drifted: held":       {step("a", engine.Drifted, false)},
		"ready -":                     {step("a", engine.Done, false), step("self", engine.Waiting, true)},
		"ready a password=[redacted]": {{Name: "a", State: engine.Done, Warning: "password=hunter2"}},
	} {
		if got := Summarize(checkpoint.Record{Resolved: true, Steps: steps}, "self").String(); got != "1 - - "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLongTroublesAndWarningsHideNothing(t *testing.T) {
	long := strings.Repeat(" and so on", 50)
	root := waiting("gitops", "Degraded"+long, "")
	root.Advisory = true
	status := Summarize(checkpoint.Record{
		Resolved: true,
		Steps:    []engine.Status{{Name: "clock", State: engine.Done, Warning: "no time service" + long}, {Name: "files", State: engine.Drifted, Held: long}, root},
		Steward:  []engine.Status{waiting("backup", "AccessDenied"+long, ""), waiting("seeds", "SSM has no"+long, "")},
	}, "")
	status.Written = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)
	tag := status.String()
	for _, want := range []string{"ready gitops Degraded", "backup: AccessDenied", "seeds: SSM has no", "files: drifted", "clock: no time service"} {
		if !strings.Contains(tag, want) {
			t.Errorf("no %q in %q", want, tag)
		}
	}
	if got, _ := ec2.ParseStatus(tag); got != status || len(tag) > 256 {
		t.Errorf("%q reads back as %+v", tag, got)
	}
}

// offer gives the reporter a status each second, and returns how many it wrote.
func offer(t *testing.T, r *Reporter, seconds int, status func(second int) ec2.Status) (writes int) {
	for second := range seconds {
		if s := status(second); r.Due(s) {
			if err := r.Write(t.Context(), s); err != nil {
				t.Fatal(err)
			}
			writes++
		}
		time.Sleep(time.Second)
	}
	return writes
}

func TestTagIsWrittenSeldomWhileItFlapsAndSoonForNews(t *testing.T) {
	for _, format := range []string{"try %d", "no answer for %ds", "read 10.0.0.1:%d: timeout"} {
		inCloud(t, func(t *testing.T, c cloud) {
			c.SetInstance(instance(1, ""))
			r := &Reporter{EC2: ec2.New(c.Session()), Instance: id(1)}
			status := ec2.Status{State: ec2.StatusReady, Step: "backup"}
			writes := offer(t, r, 3600, func(second int) ec2.Status { status.Trouble = fmt.Sprintf(format, second); return status })
			if writes < 12 || writes > 30 {
				t.Errorf("%s: %d writes in an hour", format, writes)
			}
			for _, status.Trouble = range []string{"HTTP 401", "HTTP 503", ""} {
				if offer(t, r, 13, func(int) ec2.Status { return status }) != 1 {
					t.Errorf("%s: %q was not written in time", format, status.Trouble)
				}
			}
		})
	}
}

func TestUnchangedTagIsWrittenHourlyAndAfterABootButNotARestart(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		booted, ready := time.Now().Add(-time.Minute), ec2.Status{Cluster: "demo", Profile: "worker", State: ec2.StatusReady}
		c.node(1, "worker")
		time.Sleep(time.Minute)
		r := &Reporter{EC2: ec2.New(c.Session()), Instance: id(1)}
		if r.Recall(t.Context(), time.Now()); !r.Due(ready) {
			t.Error("after a boot, the old tag would stay")
		}
		if r.Recall(t.Context(), booted); r.Due(ready) {
			t.Error("a restart would write the same value again")
		}
		if writes := offer(t, r, 10*3600, func(int) ec2.Status { return ready }); writes < 8 || writes > 13 {
			t.Errorf("%d writes in ten hours", writes)
		}
	})
}
