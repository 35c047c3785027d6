package kube_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func TestTurnPassesWhenEndedOrRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := kubetest.New(t)
		take := func(identity, want string) {
			t.Helper()
			if got, err := cluster.TakeTurn(t.Context(), "turn", identity, time.Minute); got != want || err != nil {
				t.Errorf("%s was told %q (%v), want %q", identity, got, err, want)
			}
		}
		end := func(identity string) {
			if err := cluster.EndTurn(t.Context(), "turn", identity); err != nil {
				t.Error(err)
			}
		}
		take("a", "a")
		end("b")
		take("b", "a")
		end("a")
		take("b", "b")
		time.Sleep(2 * time.Minute)
		take("a", "a")
	})
}
