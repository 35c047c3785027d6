package daemon

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/imds/imdstest"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/validate"
)

// polled is a worker's Poller, running against an account in memory.
type polled struct {
	*Poller
	t       *testing.T
	account *awstest.AWS
	keeper  *checkpoint.Keeper
	offers  chan identity.Answer
}

func startPoller(t *testing.T, h *hosttest.Host, text string) *polled {
	p := &polled{t: t, account: awstest.New(), keeper: checkpoint.NewKeeper(h.Machine, "test"), offers: make(chan identity.Answer, 100)}
	p.publish(text)
	session := p.account.Session()
	resolver := &identity.Resolver{Instance: imdstest.Sample(), IMDS: tags{}, Open: validate.Open, EC2: ec2.New(session), Parameters: ssm.New(session)}
	p.Poller = &Poller{
		Connect: func(context.Context) (*identity.Resolver, error) { return resolver, nil },
		Offer:   func(_ *identity.Resolver, answer identity.Answer) { p.offers <- answer },
		Records: h.Records(), Record: p.keeper.Record,
	}
	steps := p.Steps()[:2]
	p.keeper.SetSteps(steps)
	e := &engine.Engine{View: h.View(), Log: slog.New(slog.DiscardHandler), Statuses: p.keeper.Node()}
	if err := e.Start(t.Context()).Replace(steps, engine.Policy{Interval: time.Hour}); err != nil {
		t.Fatal(err)
	}
	return p
}

// tags stands in for IMDS.
type tags struct{}

func (tags) Tags(context.Context) (map[string]string, error) {
	return map[string]string{ec2.ClusterTag: "demo", ec2.ProfileTag: "worker"}, nil
}

func (p *polled) publish(defaults string) {
	text := "name: demo\nreconcile: {interval: 5m}\ndefaults: {nodeName: instance-id, " + defaults + "}"
	if _, err := rendezvous.New(&p.account.Parameters, "/nodeboot/demo").PublishSpec(p.t.Context(), []byte(text), ""); err != nil {
		p.t.Fatal(err)
	}
}

// wantOffers lets time pass, and requires the time zones of the specs that were offered meanwhile.
func (p *polled) wantOffers(d time.Duration, want ...string) {
	p.t.Helper()
	time.Sleep(d)
	var got []string
	for len(p.offers) > 0 {
		got = append(got, (<-p.offers).Profile.Timezone)
	}
	if !slices.Equal(got, want) {
		p.t.Errorf("offered %q, want %q; the step is %+v", got, want, p.keeper.Node().Get("spec"))
	}
}

func TestSpecIsOfferedOnceAndReadAgainAtItsIntervalOrOnRequest(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		p := startPoller(t, h, "timezone: UTC")
		p.wantOffers(time.Second, "UTC")
		// Until it has joined, a node also reads the rollout's account each time.
		h.Put(state.JoinPath, `{"format": 1, "stage": "joined", "clusterID": "`+p.Latest().Saved.ClusterID+`"}`)
		p.publish("timezone: Asia/Seoul")
		p.wantOffers(4 * time.Minute)
		p.wantOffers(3*time.Minute, "Asia/Seoul")
		p.account.Calls()
		p.wantOffers(time.Hour)
		if calls := len(p.account.Calls()); calls < 9 || calls > 12 {
			t.Errorf("%d calls to AWS in an hour", calls)
		}
		p.Reread()
		p.wantOffers(time.Second, "Asia/Seoul")
	})
}

func TestNodeWithAFailedStepLooksForACorrectionSooner(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		p := startPoller(t, h, "timezone: Europe/Paris")
		p.wantOffers(time.Second, "Europe/Paris")
		p.keeper.Node().Put(engine.Status{Name: "timezone", State: engine.Failed})
		p.publish("timezone: Asia/Seoul")
		p.wantOffers(30*time.Second, "Asia/Seoul")
	})
}
