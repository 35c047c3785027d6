package turn

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/identity"
	"github.com/nodeboot/nodeboot/internal/node/programs"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// orderless is a cluster that gives no order, or with err no answer.
type orderless struct {
	Cluster
	err error
}

func (c orderless) Read(context.Context) (Posted, error)                { return Posted{}, c.err }
func (c orderless) Post(context.Context, Posted, revision.Report) error { return c.err }

// troubled returns the taker of a node with an error in one of its steps, kubelet and ready, or in none.
func troubled(h *hosttest.Host, step string, ahead *identity.Ahead, cutOff bool) *Taker {
	site := &Site{Shared: []string{"ready"}, Steps: func() []engine.Step { return []engine.Step{{Name: "kubelet"}, {Name: "ready"}} }}
	site.Answer.Saved.Spec = []byte("held")
	var cluster orderless
	if cutOff {
		cluster.err = errors.New("no API server answers")
	}
	return &Taker{Cluster: cluster, Now: time.Now, Node: &Local{
		Machine: h.Machine, Site: func() *Site { return site }, Follow: func() error { return nil },
		Ahead: func() identity.Ahead { return *ahead }, Installed: func(programs.Versions) {},
		Statuses: func() []engine.Status {
			return []engine.Status{
				{Name: step, State: engine.Waiting, Error: &engine.Problem{Message: "not running"}},
				{Name: "kubelet", State: engine.Done}, {Name: "ready", State: engine.Done},
			}
		},
	}}
}

func TestNodeRescuesItselfOnlyWhereNoOrderCanCome(t *testing.T) {
	unattended, completed := identity.Ahead{Revision: "aaaaaaaa", Unattended: true}, identity.Ahead{Revision: "aaaaaaaa", Completed: true}
	for name, c := range map[string]struct {
		step         string
		ahead        identity.Ahead
		cutOff, want bool
	}{
		"broken, with no steward":             {"kubelet", unattended, true, true},
		"broken, with an API but no steward":  {"kubelet", unattended, false, true},
		"broken, with a steward":              {"kubelet", identity.Ahead{Revision: "aaaaaaaa"}, true, false},
		"broken, with nothing published":      {"kubelet", identity.Ahead{}, true, false},
		"healthy, with no steward":            {"", unattended, true, false},
		"trouble that the cluster causes":     {"ready", unattended, true, false},
		"cut off by a completed rollout":      {"ready", completed, true, true},
		"left behind, and in reach of orders": {"kubelet", completed, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			if _, err := troubled(h, c.step, &c.ahead, c.cutOff).Step(t.Context()); (err != nil) != c.cutOff {
				t.Errorf("got %v", err)
			}
			if turn := recordOn(t, h).Turn; turn.Stage.Active() != c.want || c.want && (turn.Origin != state.Rescue || turn.Order.Revision != c.ahead.Revision) {
				t.Errorf("got %+v", turn)
			}
		})
	}
}

func TestRescueTriesEachRevisionOnce(t *testing.T) {
	h := hosttest.New(t)
	for i, c := range []struct {
		published string
		want      bool
	}{{"aaaaaaaa", true}, {"aaaaaaaa", false}, {"bbbbbbbb", true}} {
		if _, err := troubled(h, "kubelet", &identity.Ahead{Revision: c.published, Unattended: true}, false).Step(t.Context()); err != nil {
			t.Fatal(err)
		}
		if turn := recordOn(t, h).Turn; turn.Stage.Active() != c.want {
			t.Errorf("try %d: got %+v", i, turn)
		}
		rewrite(t, h, func(r *state.Turns) { r.Turn.Stage = revision.Failed })
	}
}

func recordOn(t *testing.T, h *hosttest.Host) state.Turns {
	t.Helper()
	record, err := state.ReadTurns(h)
	if err != nil {
		t.Fatal(err)
	}
	return record
}

// rewrite changes the record as the daemon would.
func rewrite(t *testing.T, h *hosttest.Host, change func(*state.Turns)) {
	t.Helper()
	if err := edit(t.Context(), h.Machine, func(r *state.Turns) error { change(r); return nil }); err != nil {
		t.Fatal(err)
	}
}
