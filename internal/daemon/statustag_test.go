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
		e := &engine.Engine{View: h.View(), Machine: h.Machine, Log: slog.New(slog.DiscardHandler), Record: keeper.Node()}
		if err := e.Start(t.Context()).Replace(steps, engine.Policy{Interval: time.Hour}); err != nil {
			t.Fatal(err)
		}
		wantTag := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if got := account.Tag("i-1", ec2.StatusTag); got != want {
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
