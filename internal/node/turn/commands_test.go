package turn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
)

var held, next = state.Revision{Spec: []byte("held")}, state.Revision{Spec: []byte("next")}

func TestTurnByHandTellsItsStagesAndItsOutcome(t *testing.T) {
	ordered := state.Turn{Stage: revision.Fetching}
	for name, c := range map[string]struct {
		end  state.Turns
		want string
	}{
		"done":                    {state.Turns{Held: next, Turn: state.Turn{Origin: state.ByHand, Stage: revision.Done}}, "<nil>"},
		"failed":                  {state.Turns{Held: held, Turn: state.Turn{Origin: state.ByHand, Stage: revision.Failed, Why: "the kubelet exits"}}, "the kubelet exits"},
		"done, and then an order": {state.Turns{Held: next, Turn: ordered}, "<nil>"},
		"failed, then an order":   {state.Turns{Held: held, Turn: ordered}, "has not taken revision"},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			rewrite(t, h, func(r *state.Turns) { r.Turn = state.Turn{Order: revision.Order{ID: 7}, Stage: revision.Done} })
			synctest.Test(t, func(t *testing.T) {
				var begun state.Turn
				var said []string
				err := TakeByHand(t.Context(), h.Machine, held, revision.Name(next.Spec), func() { begun = recordOn(t, h).Turn }, func(stage string) {
					if said = append(said, stage); len(said) == 1 {
						rewrite(t, h, func(r *state.Turns) { r.Turn.Stage = revision.Applying })
					} else {
						rewrite(t, h, func(r *state.Turns) { *r = c.end })
					}
				})
				if !strings.Contains(fmt.Sprint(err), c.want) || !slices.Equal(said, []string{"fetching", "applying"}) {
					t.Errorf("got %v after %v", err, said)
				}
				// With a lower ID, the node would take the steward's last order again.
				if begun.Order != (revision.Order{ID: 7, Revision: revision.Name(next.Spec), Restarts: revision.All}) || begun.Origin != state.ByHand {
					t.Errorf("the daemon was woken for %+v", begun)
				}
			})
		})
	}
}

func TestInterruptedTurnByHandGoesOnAndKeepsOthersOut(t *testing.T) {
	h := hosttest.New(t)
	synctest.Test(t, func(t *testing.T) {
		take := func(name string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return TakeByHand(ctx, h.Machine, held, name, func() {}, func(string) {})
		}
		if err := take("aaaaaaaa"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		record := h.Get(state.TurnPath)
		for _, name := range []string{"aaaaaaaa", "bbbbbbbb"} { // the first shares the turn, and the second waits
			if err := take(name); !errors.Is(err, context.DeadlineExceeded) || h.Get(state.TurnPath) != record {
				t.Errorf("got %v", err)
			}
		}
		if err := Hold(t.Context(), h.Machine, next); !fault.Failed(err) || !strings.Contains(err.Error(), "in its turn at revision aaaaaaaa") {
			t.Errorf("got %v", err)
		}
	})
}
