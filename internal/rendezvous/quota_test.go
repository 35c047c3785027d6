package rendezvous_test

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

const foundingTime, rereadEvery = 20 * time.Second, 5 * time.Minute

func TestSmallCrowdStaysWithinTheQuota(t *testing.T) { testCrowd(t, 25) }

func TestFounderIsNotStarvedByPollingWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if took, _ := bootCrowd(t, 250, true); took > 5*time.Minute {
			t.Errorf("took %v", took)
		}
	})
}

func testCrowd(t *testing.T, nodes int) {
	least := awstest.LeastToJoin(nodes)
	synctest.Test(t, func(t *testing.T) {
		took, atRest := bootCrowd(t, nodes, false)
		t.Logf("%d nodes join a running cluster in %v; the quota allows %v; at rest they make %.1f reads a second", nodes, took, least, atRest)
		if took > max(least*13/10, least+15*time.Second) || atRest > 1.2*float64(nodes)/rereadEvery.Seconds() {
			t.Error("that is over the target")
		}
	})
	synctest.Test(t, func(t *testing.T) {
		took, _ := bootCrowd(t, nodes, true)
		t.Logf("%d nodes that launch with the founder, who needs %v, have join data in %v", nodes, foundingTime, took)
	})
}

// bootCrowd starts workers together, each with the real engine, clients and SDK, and with steps
// that make the calls of the steps spec and join at their pace. It returns when the last had its
// join data, and the rate of reads from then on.
func bootCrowd(t *testing.T, nodes int, withFounder bool) (took time.Duration, atRest float64) {
	account, store := newStore()
	account.SetInstance(ec2.Instance{ID: "i-1", PrivateDNS: "name", PrivateIP: netip.MustParseAddr("10.0.0.1")})
	id := must(store.PublishSpec(t.Context(), []byte("name: demo"), ""))
	if !withFounder {
		found(t, store.Records(id), "i-founder")
		on := rendezvous.Baseline{Revision: "0123abcd"}
		must(0, store.Records(id).PutRollout(t.Context(), rendezvous.Rollout{Seen: on.Revision, Target: on.Revision, Addons: on.Revision, ControlPlanes: on, Workers: on}))
	}
	account.EnforceQuotas()

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	parameters, instances := ssm.New(account.Session()), ec2.New(account.Session())
	boot := func(join func(context.Context, ssm.Parameters) error) {
		paced := ssm.WithBackoff(parameters)
		named := false
		steps := []engine.Step{
			step("spec", nil, 10*time.Second, rereadEvery, func(ctx context.Context) error {
				if !named {
					ctx = ssm.Sparingly(ctx)
				}
				_, err := rendezvous.New(paced, prefix).ReadSpec(ctx, rendezvous.Spec{})
				if err == nil && !named {
					_, _, err = rendezvous.New(paced, prefix).Records(id).RolloutAhead(ctx)
				}
				if err == nil && !named {
					_, err = instances.Describe(ctx, "i-1")
					named = err == nil
				}
				return err
			}),
			step("join", []string{"spec"}, time.Second, 24*time.Hour, func(ctx context.Context) error { return join(ctx, paced) }),
		}
		e := &engine.Engine{Log: slog.New(slog.DiscardHandler), Statuses: &engine.Memory{}}
		runner := e.Start(ctx)
		must(0, runner.Replace(steps, engine.Policy{}))
		running.Go(runner.Wait)
	}

	start, joined := time.Now(), make(chan struct{}, nodes)
	for n := range nodes {
		if withFounder && n == nodes/2 {
			found := founder(rendezvous.New(ssm.WithQuickRetry(parameters), prefix).Records(id))
			// The founder writes, which the context of a check doesn't allow.
			boot(func(_ context.Context, p ssm.Parameters) error { return found(ctx, p) })
		}
		boot(func(ctx context.Context, p ssm.Parameters) error {
			_, err := rendezvous.New(p, prefix).Records(id).JoinData(ssm.Sparingly(ctx))
			if err == nil {
				joined <- struct{}{}
			}
			return err
		})
	}
	giveUp := time.After(15 * time.Minute)
	for n := range nodes {
		select {
		case <-joined:
		case <-giveUp:
			t.Fatalf("only %d of %d nodes got join data", n, nodes)
		}
	}
	took = time.Since(start).Round(100 * time.Millisecond)
	if withFounder {
		return took, 0
	}
	const rest = 20 * time.Minute
	account.Calls()
	time.Sleep(rest)
	return took, float64(len(account.Calls())) / rest.Seconds()
}

func founder(c *rendezvous.Records) func(context.Context, ssm.Parameters) error {
	decided := false
	return func(ctx context.Context, _ ssm.Parameters) error {
		if !decided {
			if _, err := c.Decide(ctx, candidate("i-founder")); err != nil {
				return err
			}
			decided = true
			time.Sleep(foundingTime)
		}
		if _, err := c.Commit(ctx, "i-founder", caHash(1)); err != nil {
			return err
		}
		return c.PublishJoinData(ctx, joinData(caHash(1)))
	}
}

func step(name string, needs []string, maxBackoff, every time.Duration, try func(context.Context) error) engine.Step {
	return engine.Step{
		Name: name, Needs: needs, MaxBackoff: maxBackoff, Interval: every,
		Check: func(ctx context.Context, _ host.View) (engine.Finding, error) { return engine.Finding{}, try(ctx) },
	}
}
