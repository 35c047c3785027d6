package fleet

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
)

func instance(id, state, status string) ec2.Instance {
	return ec2.Instance{ID: id, State: state, Tags: map[string]string{ec2.ClusterTag: "demo", ec2.StatusTag: status}}
}

func TestTableShowsEachLivingInstance(t *testing.T) {
	account := awstest.New()
	odd := instance("i-3", ec2.Running, "")
	odd.Tags["Name"] = "a\u009b2"
	account.SetInstance(odd)
	account.SetInstance(instance("i-1", ec2.Running, "1 demo master ready -"))
	account.SetInstance(instance("i-2", ec2.Running, "1 demo worker waiting join no join data"))
	account.SetInstance(instance("i-4", "stopped", "1 demo worker ready -"))
	account.SetInstance(instance("i-5", ec2.Terminated, "1 demo worker failed join"))
	report, err := Query{Count: 1}.Run(t.Context(), ec2.New(account.Session()))
	const want = `CLUSTER  INSTANCE  NAME        PROFILE  STATE    STEP  TROUBLE
demo     i-3       "a\u009b2"  -        silent   -     no status tag yet: still booting, or it may not call ec2:CreateTags
demo     i-1       -           master   ready    -     -
demo     i-2       -           worker   waiting  join  no join data
demo     i-4       -           worker   stopped  -     -

1 of 3 ready
`
	if err != nil || report.String() != want || report.State != ec2.StatusWorking {
		t.Errorf("got %v, %s:\n%s", err, report.State, report)
	}
}

func TestWaitEndsAtAVerdictOrTheTimeout(t *testing.T) {
	for _, c := range []struct {
		second, want string
		took         time.Duration
	}{
		{"ready", ec2.StatusReady, 32 * time.Second},
		{"failed", ec2.StatusFailed, 32 * time.Second},
		{"waiting", ec2.StatusWorking, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			account := awstest.New()
			account.SetInstance(instance("i-1", ec2.Running, "1 demo a ready -"))
			time.AfterFunc(31*time.Second, func() { account.SetInstance(instance("i-2", ec2.Running, "1 demo a "+c.second+" -")) })
			start := time.Now()
			report, err := Query{Cluster: "demo", Count: 2, Wait: time.Minute}.Run(t.Context(), ec2.New(account.Session()))
			if err != nil || report.State != c.want || time.Since(start) != c.took {
				t.Errorf("%s: got %s, %v after %v", c.second, report.State, err, time.Since(start))
			}
		})
	}
}

func TestSummaryNamesTheMostTellingStep(t *testing.T) {
	step := func(name string, state engine.State, advisory bool) engine.Status {
		s := engine.Status{Name: name, State: state, Advisory: advisory, Held: "held"}
		if state == engine.Waiting || state == engine.Failed {
			s.Error = &engine.Problem{Message: "why"}
		}
		return s
	}
	for want, steps := range map[string][]engine.Status{
		"failed b why":          {step("a", engine.Waiting, false), step("b", engine.Failed, false)},
		"waiting b why":         {step("a", engine.Running, false), step("b", engine.Waiting, false)},
		"working a":             {step("a", engine.Running, false), step("b", engine.Failed, true)},
		"ready b why":           {step("a", engine.Done, false), step("b", engine.Failed, true)},
		"ready a drifted: held": {step("a", engine.Drifted, false)},
		"ready -":               {step("a", engine.Done, false), step("self", engine.Waiting, true)},
	} {
		if got := Summarize(checkpoint.Record{Resolved: true, Steps: steps}, "self").String(); got != "1 - - "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTagIsWrittenOnChangeAndSeldomWhileItFlaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := awstest.New()
		account.SetInstance(instance("i-1", ec2.Running, "1 demo - ready -"))
		r := &Reporter{EC2: ec2.New(account.Session()), Instance: "i-1"}
		r.Recall(t.Context())
		ready := ec2.Status{Cluster: "demo", State: ec2.StatusReady}
		if r.Due(ready) {
			t.Error("a restart would write the same value again")
		}
		for second := range 3600 {
			if s := (ec2.Status{State: ec2.StatusWaiting, Step: "join", Trouble: fmt.Sprint(second)}); r.Due(s) {
				if err := r.Write(t.Context(), s); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(time.Second)
		}
		if writes := strings.Count(fmt.Sprint(account.Calls()), "CreateTags"); writes < 12 || writes > 30 {
			t.Errorf("%d writes in an hour", writes)
		}
		if !r.Due(ready) {
			t.Error("readiness has to wait")
		}
	})
}
