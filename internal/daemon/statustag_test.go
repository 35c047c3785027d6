package daemon

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/identity"
)

func TestStatusTagSpeaksBeforeTheSpecAndNeverHoldsTheNodeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, account := hosttest.New(t), awstest.New()
		h.Put(identity.ConfigPath, "cluster: demo\n")
		account.SetInstance(ec2.Instance{ID: "i-1"})
		keeper := checkpoint.NewKeeper(h.Machine, "test")
		resolver := &identity.Resolver{Instance: imds.Instance{ID: "i-1"}, EC2: ec2.New(account.Session())}
		tag := &statusTag{record: keeper.Record, resolver: func() *identity.Resolver { return resolver }}
		published := time.Now().Add(time.Minute)
		steps := []engine.Step{file("identity", "", false), tag.step(), {
			Name: "spec",
			Check: func(context.Context, host.View) (engine.Finding, error) {
				if time.Now().Before(published) {
					return engine.Finding{}, fault.Wait("no spec yet")
				}
				keeper.SetSteps([]engine.Step{{Name: "spec"}, {Name: "status-tag"}})
				return engine.Finding{}, nil
			},
		}}
		e := &engine.Engine{View: h.View(), Machine: h.Machine, Log: slog.New(slog.DiscardHandler), Statuses: keeper.Node()}
		if err := e.Start(t.Context()).Replace(steps, engine.Policy{Interval: time.Hour}); err != nil {
			t.Fatal(err)
		}
		wantTag := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if got, _, _ := strings.Cut(account.Tag("i-1", ec2.StatusTag), " @"); got != want {
				t.Errorf("the tag is %q, want %q", got, want)
			}
		}

		wantTag(30*time.Second, "1 demo - waiting spec no spec yet")
		account.Deny("CreateTags")
		wantTag(time.Minute, "1 demo - waiting spec no spec yet")
		if tag := keeper.Node().Get("status-tag"); !keeper.Record().Ready() || !strings.Contains(tag.Error.Hint, "allow ec2:CreateTags") {
			t.Errorf("without the permission, the record is %+v", keeper.Record())
		}
		account.Intercept(nil)
		wantTag(time.Minute, "1 demo - ready -")
		account.Calls()
		wantTag(10*time.Minute, "1 demo - ready -")
		if calls := account.Calls(); len(calls) > 0 {
			t.Errorf("at rest it calls %v", calls)
		}
	})
}

func TestOnlyAStopWritesALastTag(t *testing.T) {
	const ready = "1 demo worker ready -"
	for job, want := range map[string]string{"stop": "1 demo worker waiting daemon the agent was stopped", "restart": ready, "": ready} {
		synctest.Test(t, func(t *testing.T) {
			h, account := hosttest.New(t), awstest.New()
			account.SetInstance(ec2.Instance{ID: "i-1"})
			poller := &Poller{
				resolver: &identity.Resolver{Instance: imds.Instance{ID: "i-1"}, EC2: ec2.New(account.Session())},
				Record: func() checkpoint.Record {
					return checkpoint.Record{Resolved: true, Identity: checkpoint.Identity{Cluster: "demo", Profile: "worker"}}
				},
			}
			poller.Steps()
			if err := enginetest.Fix(t, h.Machine, poller.tag.check); err != nil {
				t.Fatal(err)
			}
			h.SetUnit(host.AgentUnit, host.UnitState{Load: "loaded", Active: "deactivating", Job: job})
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			err := poller.ReportStop(ended, h.Units)
			if got := account.Tag("i-1", ec2.StatusTag); err != nil || !strings.HasPrefix(got, want) {
				t.Errorf("with the job %q, the tag is %q, %v", job, got, err)
			}
		})
	}
}

func TestUpgradeLeavesAReadyTagReady(t *testing.T) {
	for _, old := range []string{"1 demo - ready -", "1 demo - ready - @1999-12-31T23:59:00Z"} {
		synctest.Test(t, func(t *testing.T) {
			h, account := hosttest.New(t), awstest.New()
			account.SetInstance(ec2.Instance{ID: "i-1", Tags: map[string]string{ec2.StatusTag: old}})
			record := checkpoint.Record{Resolved: true, Identity: checkpoint.Identity{Cluster: "demo"}, Steps: []engine.Status{{Name: "join"}}}
			resolver := &identity.Resolver{Instance: imds.Instance{ID: "i-1"}, EC2: ec2.New(account.Session())}
			tag := &statusTag{record: func() checkpoint.Record { return record }, resolver: func() *identity.Resolver { return resolver }}
			for _, record.Steps[0].State = range []engine.State{engine.Pending, engine.Running, engine.Done} {
				err := enginetest.Fix(t, h.Machine, tag.check)
				if got := account.Tag("i-1", ec2.StatusTag); err != nil || !strings.HasPrefix(got, "1 demo - ready -") {
					t.Errorf("while a step is %s, %q became %q, %v", record.Steps[0].State, old, got, err)
				}
				time.Sleep(5 * time.Second)
			}
			if got := account.Tag("i-1", ec2.StatusTag); !strings.Contains(got, "@") {
				t.Errorf("the tag %q has no time", got)
			}
		})
	}
}
