package kube_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestTurnPassesWhenEndedOrRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		holds := func(want kube.Turn) {
			t.Helper()
			if got, err := cluster.TurnHolder(t.Context()); got != want || err != nil {
				t.Errorf("%s (%v), want: %s", got, err, want)
			}
		}
		take := func(turn kube.Turn, length time.Duration, want kube.Turn) {
			t.Helper()
			if got, err := cluster.TakeTurn(t.Context(), turn, length); got != want || err != nil {
				t.Errorf("%s was told: %s (%v), want: %s", turn.Node, got, err, want)
			}
			holds(want)
		}
		end := func(turn kube.Turn) {
			if err := cluster.EndTurn(t.Context(), turn); err != nil {
				t.Error(err)
			}
		}
		a, b := kube.Turn{Node: "a", Purpose: kube.ForRenewal}, kube.Turn{Node: "b", Purpose: kube.ForLeaving}
		holds(kube.Turn{})
		take(a, time.Minute, a)
		end(b)
		take(b, time.Minute, a)
		end(a)
		take(b, time.Minute, b)
		time.Sleep(2 * time.Minute)
		holds(kube.Turn{})

		// A turn with no length outlasts any time, and the same node's turn for another purpose.
		rollout := kube.Turn{Node: "a", Purpose: kube.ForRollout}
		take(rollout, 0, rollout)
		time.Sleep(1000 * time.Hour)
		take(a, time.Minute, rollout)
		end(a)
		take(b, time.Minute, rollout)
		take(rollout, 0, rollout)
		end(rollout)
		holds(kube.Turn{})
	})
}
