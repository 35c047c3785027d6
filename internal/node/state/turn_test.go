package state

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// turnsFormat1 is what agents have stored. It must keep opening, so it is never edited.
const turnsFormat1 = `{
  "format": 1,
  "held": {"spec": "b2xk", "profile": "worker"},
  "turn": {
    "order": {"id": 9, "rollout": 2, "revision": "bbbbbbbb", "versions": {"kubelet": "1.34.3"}, "restarts": "all", "reboot": 4},
    "origin": "apply", "stage": "applying", "since": "2027-01-01T00:00:00Z", "applied": "2027-01-01T00:00:00Z", "bootID": "boot", "starts": 1,
    "next": {"spec": "bmV3", "profile": "gpu"}, "timeout": 300000000000, "drainTimeout": 60000000000, "downloads": true, "drains": true,
    "permits": ["kubelet"], "restarts": ["kubelet"], "restarted": true, "before": ["ready"], "replaces": ["pause:3.9"],
    "etcd": "3.6.5", "why": "why", "hint": "hint"
  },
  "corrected": 1, "rebooted": 3, "reverted": true, "rescue": "cccccccc",
  "cordoned": true, "claimed": true, "saved": true, "oldImages": ["pause:3.8"]
}`

func TestTurnsOfFormat1OpenAndAreWrittenForRootAlone(t *testing.T) {
	at, kubelet := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), []string{revision.Kubelet}
	want := Turns{
		Format: 1, Held: Revision{[]byte("old"), "worker"},
		Turn: Turn{
			Order:  revision.Order{ID: 9, Rollout: 2, Revision: "bbbbbbbb", Versions: revision.Versions{Kubelet: "1.34.3"}, Restarts: revision.All, Reboot: 4},
			Origin: ByHand, Stage: revision.Applying, Since: at, Applied: at, BootID: "boot", Starts: 1,
			Next: Revision{[]byte("new"), "gpu"}, Timeout: 5 * time.Minute, DrainTimeout: time.Minute, Downloads: true, Drains: true,
			Permits: kubelet, Restarts: kubelet, Restarted: true, Before: []string{"ready"}, Replaces: []string{"pause:3.9"},
			Etcd: "3.6.5", Why: "why", Hint: "hint",
		},
		Corrected: 1, Rebooted: 3, Reverted: true, Rescue: "cccccccc", Cordoned: true, Claimed: true, Saved: true, OldImages: []string{"pause:3.8"},
	}
	h := hosttest.New(t)
	h.Put(TurnPath, turnsFormat1)
	for range 2 {
		if got, err := ReadTurns(h); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, err)
		}
		if err := want.Write(h.Records()); err != nil {
			t.Fatal(err)
		}
	}
	if info, err := h.Stat(TurnPath); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestDamagedTurnsCountAsNoneAndNewerOnesAreRefused(t *testing.T) {
	for text, refused := range map[string]bool{
		"":                 false,
		turnsFormat1[:200]: false,
		`{"saved": true}`:  false,
		`{"format": 1, "saved": true, "turn": 7}`: false,
		`{"format": 2, "saved": true}`:            true,
		`{"turn": 7, "format": 2}`:                true,
	} {
		h := hosttest.New(t)
		h.Put(TurnPath, text)
		got, err := ReadTurns(h)
		if !reflect.DeepEqual(got, Turns{}) || (err != nil) != refused || refused && !strings.Contains(fault.Remedy(err), "newer agent") {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestOnlyAnApplyingTurnPutsItsRevisionAndVersionsInForce(t *testing.T) {
	versions, permits := revision.Versions{Kubelet: "1.34.3"}, []string{revision.Kubelet}
	for _, c := range []struct {
		stage    revision.Stage
		restarts revision.Permit
		reverted bool
		inForce  string
		want     Leave
	}{
		{stage: revision.Fetching, inForce: "held"},
		{stage: revision.Draining, inForce: "held"},
		{stage: revision.Applying, inForce: "next", want: Leave{Versions: versions, Restarts: permits, NotAtBoot: true}},
		{stage: revision.GoingBack, inForce: "held", want: Leave{NotAtBoot: true}},
		{stage: revision.Recovering, inForce: "held", want: Leave{Restarts: permits, NotAtBoot: true}},
		{stage: revision.Recovering, restarts: revision.All, reverted: true, inForce: "held", want: Leave{NotAtBoot: true}},
		{stage: revision.Failed, reverted: true, inForce: "held", want: Leave{NotAtBoot: true}},
		{stage: revision.Done, inForce: "held"},
	} {
		turns := Turns{Held: Revision{Profile: "held"}, Reverted: c.reverted, Turn: Turn{
			Stage: c.stage, Order: revision.Order{Versions: versions, Restarts: c.restarts}, Permits: permits, Next: Revision{Profile: "next"},
		}}
		if turns.InForce().Profile != c.inForce || !reflect.DeepEqual(turns.Leave(), c.want) {
			t.Errorf("%+v: got %s and %+v", c, turns.InForce().Profile, turns.Leave())
		}
	}
}
