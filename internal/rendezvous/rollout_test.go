package rendezvous_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// These are format 1 as agents store it. Fields may be added, but these texts must go on opening.
const (
	storedAccount = `{"format":1,"serial":9,"number":2,"seen":"bbbbbbbb","target":"bbbbbbbb","upgrade":"1.34.3","reboot":{"id":4,"profile":"web"},
		"phase":"halted","stage":"workers","why":"no {\u007b x }}","hint":"correct it","began":"2026-03-01T09:00:00Z","moved":"2026-03-01T09:05:00Z",
		"updated":3,"nodes":5,"turns":[{"instance":"i-1","stage":"going-back"}],
		"controlPlanes":{"revision":"bbbbbbbb","kubernetes":"1.34.3","etcd":"3.6.5","applied":true},"workers":{"revision":"aaaaaaaa","kubernetes":"1.33.4"},
		"addons":"bbbbbbbb","history":[{"name":"aaaaaaaa","slot":7,"kubernetes":"1.33.4","time":"2026-03-01T09:00:00Z","outcome":"done"}],"handled":4,"refusal":"not now"}`
	storedRequest = `{"format":1,"id":4,"verb":"reboot","revision":"aaaaaaaa","profile":"web"}`

	accountName = prefix + "/join/7f3a/rollout"
	requestName = prefix + "/state/7f3a/request"
)

func halted() rendezvous.Rollout {
	began := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	return rendezvous.Rollout{
		Serial: 9, Number: 2, Seen: "bbbbbbbb", Target: "bbbbbbbb", Upgrade: "1.34.3", Reboot: &rendezvous.Reboot{ID: 4, Profile: "web"},
		Phase: rendezvous.Halted, Stage: "workers", Why: "no {{ x }}", Hint: "correct it", Began: began, Moved: began.Add(5 * time.Minute),
		Updated: 3, Nodes: 5, Turns: []rendezvous.TurnHolder{{Instance: "i-1", Stage: "going-back"}},
		ControlPlanes: rendezvous.Baseline{Revision: "bbbbbbbb", Kubernetes: "1.34.3", Etcd: "3.6.5", Applied: true},
		Workers:       rendezvous.Baseline{Revision: "aaaaaaaa", Kubernetes: "1.33.4"}, Addons: "bbbbbbbb",
		History: []rendezvous.Revision{{Name: "aaaaaaaa", Slot: 7, Kubernetes: "1.33.4", Time: began, Outcome: rendezvous.Done}},
		Handled: 4, Refusal: "not now",
	}
}

func TestAccountAndRequestOpenAsStoredAndAsWritten(t *testing.T) {
	aws, store := newStore()
	c, request := store.Records("7f3a"), rendezvous.Request{ID: 4, Verb: rendezvous.VerbReboot, Revision: "aaaaaaaa", Profile: "web"}
	if _, found, err := c.Rollout(t.Context()); found || err != nil || must(c.Request(t.Context())) != (rendezvous.Request{}) {
		t.Errorf("in an empty store, got %t, %v", found, err)
	}
	check := func() {
		t.Helper()
		got, found, err := c.Rollout(t.Context())
		if !found || err != nil || got.Written.IsZero() {
			t.Fatalf("got %t, %v, written %s", found, err, got.Written)
		}
		got.Written = time.Time{}
		if diff := cmp.Diff(halted(), got) + cmp.Diff(request, must(c.Request(t.Context()))); diff != "" {
			t.Error(diff)
		}
	}
	aws.Parameters.Set(accountName, storedAccount)
	aws.Parameters.Set(requestName, storedRequest)
	check()
	if err := errors.Join(c.PutRollout(t.Context(), halted()), c.PutRequest(t.Context(), request)); err != nil {
		t.Fatal(err)
	}
	check()
	for _, write := range aws.Parameters.Writes() {
		if write.Secret {
			t.Errorf("%s is encrypted, so that operators can't read it", write.Name)
		}
	}
}

func TestFullAccountFitsWhateverItsTextsHold(t *testing.T) {
	for _, filler := range []string{"x", "{", "\x00", "<", "서"} {
		_, store := newStore()
		c, r, text := store.Records("7f3a"), halted(), "why: "+strings.Repeat(filler, 9000)
		r.Why, r.Hint, r.Refusal, r.Turns, r.History = text, text, text, nil, nil
		r.Reboot.Profile = strings.Repeat("p", 63)
		for range rendezvous.MostTurnsListed {
			r.Turns = append(r.Turns, rendezvous.TurnHolder{Instance: strings.Repeat("n", 63), Stage: "going-back"})
		}
		for slot := range rendezvous.Slots {
			r.History = append(r.History, rendezvous.Revision{Name: fmt.Sprintf("%08x", slot), Slot: slot, Kubernetes: "1.34.12", Time: time.Now(), Outcome: rendezvous.Halted})
		}
		if err := c.PutRollout(t.Context(), r); err != nil {
			t.Fatalf("%q: %v", filler, err)
		}
		got, _, err := c.Rollout(t.Context())
		if err != nil || len(got.History) != rendezvous.Slots || !strings.HasPrefix(got.Why, text[:32]) || !strings.HasSuffix(got.Why, "...") {
			t.Errorf("%q: got %+v, %v", filler, got, err)
		}
	}
}

func TestDamagedAccountOrRequestIsNotTakenForNone(t *testing.T) {
	aws, store := newStore()
	c := store.Records("7f3a")
	for _, value := range []string{"{", `{"format":1}`, strings.Replace(storedAccount, `"slot":7`, `"slot":10`, 1), strings.Replace(storedAccount, "aaaaaaaa", "../x", 1)} {
		aws.Parameters.Set(accountName, value)
		aws.Parameters.Set(requestName, value)
		_, found, accountErr := c.Rollout(t.Context())
		if _, err := c.Request(t.Context()); found || !errors.Is(accountErr, rendezvous.ErrDamaged) || !errors.Is(err, rendezvous.ErrDamaged) {
			t.Errorf("%s: got %t, %v and %v", value, found, accountErr, err)
		}
	}
	aws.Parameters.Set(accountName, `{"format":2}`)
	_, _, err := c.Rollout(t.Context())
	wantError(t, err, true, "has format 2")
	if c.PutRollout(t.Context(), rendezvous.Rollout{}) == nil || c.PutRequest(t.Context(), rendezvous.Request{}) == nil {
		t.Error("an empty record was stored")
	}
}

func TestSlotGivesBackOnlyItsOwnRevision(t *testing.T) {
	aws, store := newStore()
	c := store.Records("7f3a")
	const slot = prefix + "/join/7f3a/spec-3"
	put := func(text []byte) rendezvous.Revision {
		if err := c.PutRevision(t.Context(), 3, text); err != nil {
			t.Fatal(err)
		}
		return rendezvous.Revision{Name: revision.Name(text), Slot: 3}
	}
	split := noise(1, 20_000)
	for _, text := range [][]byte{split, noise(2, 5000), []byte("# {{ x }}\r\n"), []byte("name: demo\n")} {
		if got, err := c.ReadRevision(t.Context(), put(text)); err != nil || !bytes.Equal(got, text) {
			t.Errorf("%d bytes came back as %d: %v", len(text), len(got), err)
		}
	}
	for name, damage := range map[string]func(){
		"deleted":        func() { aws.Parameters.Delete(slot) },
		"reused":         func() { put([]byte("name: other\n")) },
		"not gzip":       func() { aws.Parameters.Set(slot, "H4sI!") },
		"a missing part": func() { aws.Parameters.Delete(slot + "-parts/1") },
		"a foreign part": func() { aws.Parameters.Set(slot+"-parts/0", "H4sI") },
	} {
		entry := put(split)
		damage()
		if _, err := c.ReadRevision(t.Context(), entry); !errors.Is(err, rendezvous.ErrNotKept) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	entry := put(split)
	aws.Deny("GetParameters")
	if _, err := c.ReadRevision(t.Context(), entry); err == nil || errors.Is(err, rendezvous.ErrNotKept) {
		t.Errorf("a denial gave %v", err)
	}
}
