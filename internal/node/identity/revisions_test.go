package identity

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const (
	demoPrefix = "/nodeboot/demo"

	oldest  = "name: demo"
	middle  = "name: demo\ndefaults: {timezone: UTC}"
	latest  = "name: demo\ndefaults: {timezone: Europe/Paris}"
	withGPU = "name: demo\nprofiles: {control-plane: {role: control-plane}, worker: {role: worker}, gpu: {role: worker}}"
)

func nameOf(text string) string { return revision.Name([]byte(text)) }

// steward writes the account of a rollout of target, which control planes have taken if it is planes.
// The workers' baseline is the revision oldest.
func (w *world) steward(phase rendezvous.Phase, planes, target string, edits ...func(*rendezvous.Rollout)) {
	w.Helper()
	store := rendezvous.New(&w.aws.Parameters, demoPrefix)
	id, _, err := store.ReadID(w.Context())
	account := rendezvous.Rollout{
		Seen: nameOf(target), Target: nameOf(target), Addons: nameOf(oldest), Phase: phase,
		ControlPlanes: rendezvous.Baseline{Revision: nameOf(planes), Kubernetes: "1.34.3", Etcd: "3.6.5"},
		Workers:       rendezvous.Baseline{Revision: nameOf(oldest), Kubernetes: "1.33.4"},
	}
	for slot, text := range []string{oldest, planes, target} {
		account.History = append(account.History, rendezvous.Revision{Name: nameOf(text), Slot: slot})
		err = errors.Join(err, store.Records(id).PutRevision(w.Context(), slot, []byte(text)))
	}
	for _, edit := range edits {
		edit(&account)
	}
	if err := errors.Join(err, store.Records(id).PutRollout(w.Context(), account)); err != nil {
		w.Fatal(err)
	}
}

// aged makes every parameter seem older than it is.
type aged struct {
	ssm.Parameters
	by time.Duration
}

func (a aged) Get(ctx context.Context, names ...string) (map[string]ssm.Parameter, error) {
	found, err := a.Parameters.Get(ctx, names...)
	for name, p := range found {
		p.Modified = p.Modified.Add(-a.by)
		found[name] = p
	}
	return found, err
}

func (w *world) wait(d time.Duration) { w.resolver.Parameters = aged{w.resolver.Parameters, d} }

func (w *world) record(turns state.Turns) {
	w.Helper()
	if err := turns.Write(w.host.Records()); err != nil {
		w.Fatal(err)
	}
}

func newInstance(t *testing.T, profile, published string) *world {
	w := newWorld(t, map[string]string{ec2.ClusterTag: "demo", ec2.ProfileTag: profile})
	w.publish(demoPrefix, published, "")
	return w
}

func TestJoinedNodeStaysOnItsRevisionWhileThereIsAnAccount(t *testing.T) {
	completed := func(r *rendezvous.Rollout) { r.Workers.Revision = r.Target }
	for name, c := range map[string]struct {
		phase                 rendezvous.Phase
		seen                  string
		age                   time.Duration
		unattended, completed bool
	}{
		"just published":          {phase: rendezvous.Done, seen: oldest},
		"never seen":              {phase: rendezvous.Done, seen: oldest, age: time.Minute, unattended: true},
		"going":                   {phase: rendezvous.Going, seen: latest, age: 6 * time.Minute},
		"going without a steward": {phase: rendezvous.Going, seen: latest, age: time.Hour, unattended: true},
		"halted long ago":         {phase: rendezvous.Halted, seen: latest, age: time.Hour},
		"completed without it":    {phase: rendezvous.Done, seen: latest, age: time.Hour, completed: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, before := joinedWorker(t)
			w.publish(demoPrefix, latest, "")
			if w.steward(c.phase, oldest, c.seen); c.completed {
				w.steward(c.phase, latest, latest, completed)
			}
			w.wait(c.age)
			w.keep() // what it saves must not hide the published spec from the next read
			want := Ahead{Revision: nameOf(latest), Unattended: c.unattended, Completed: c.completed}
			if a := w.keep(); a.Revision().Name() != before.Revision().Name() || a.Ahead != want || a.Warning() != "" {
				t.Errorf("the node has %q, with %+v ahead, and warns: %s", a.Saved.Spec, a.Ahead, a.Warning())
			}
		})
	}
}

func TestNodeThatHasHadATurnStaysWhenTheAccountIsLost(t *testing.T) {
	w, before := joinedWorker(t)
	w.record(state.Turns{Held: before.Held()})
	w.publish(demoPrefix, latest, "")
	if a := w.keep(); string(a.Saved.Spec) != oldest || a.Ahead.Revision != nameOf(latest) {
		t.Errorf("the node has %q, with %+v ahead", a.Saved.Spec, a.Ahead)
	}
}

func TestNewNodeTakesWhatHasWorkedForItsRole(t *testing.T) {
	versions := map[string]revision.Versions{
		"worker":        {Kubernetes: "1.33.4", Kubelet: "1.33.4"},
		"gpu":           {Kubernetes: "1.33.4", Kubelet: "1.33.4"},
		"control-plane": {Kubernetes: "1.34.3", Kubelet: "1.34.3", Etcd: "3.6.5"},
	}
	for name, c := range map[string]struct {
		profile, planes, seen, published string
		age                              time.Duration
		want, waits                      string
	}{
		"worker":                         {profile: "worker", planes: middle, seen: latest, published: latest, want: oldest},
		"control plane":                  {profile: "control-plane", planes: middle, seen: latest, published: latest, want: middle},
		"new profile":                    {profile: "gpu", planes: middle, seen: withGPU, published: withGPU, waits: "profile is new"},
		"new profile, after the planes":  {profile: "gpu", planes: withGPU, seen: withGPU, published: withGPU, want: withGPU},
		"control plane, just published":  {profile: "control-plane", planes: middle, seen: middle, published: latest, waits: "only just been published"},
		"control plane, with no steward": {profile: "control-plane", planes: middle, seen: middle, published: latest, age: time.Minute, want: latest},
		"worker, with no steward":        {profile: "worker", planes: middle, seen: middle, published: latest, age: time.Minute, want: oldest},
	} {
		t.Run(name, func(t *testing.T) {
			w := newInstance(t, c.profile, c.published)
			w.steward(rendezvous.Going, c.planes, c.seen)
			w.wait(c.age)
			a, err := w.resolve()
			if c.waits != "" {
				if !strings.Contains(fmt.Sprint(err), c.waits) || fault.Failed(err) {
					t.Errorf("got %v", err)
				}
			} else if err != nil || string(a.Saved.Spec) != c.want || a.Config(w.resolver.Instance).Versions != versions[c.profile] {
				t.Errorf("got %q and %+v, %v", a.Saved.Spec, a.Leave.Versions, err)
			}
		})
	}
}

func TestNewNodeTakesTheVersionThatItMetIfNothingElseNamesOne(t *testing.T) {
	for name, c := range map[string]struct {
		spec    string
		account bool
		want    string
	}{
		"older control planes": {spec: oldest, want: "1.32.3"},
		"an account":           {spec: oldest, account: true, want: "1.33.4"},
		"a spec's version":     {spec: oldest + "\nkubernetes: {version: 1.34.3}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newInstance(t, "worker", c.spec)
			if c.account {
				w.steward(rendezvous.Done, oldest, oldest)
			}
			if err := state.NoteClusterVersion(w.host.Machine, "1.32.3"); err != nil {
				t.Fatal(err)
			}
			if got := w.keep().Config(w.resolver.Instance).Versions; got != (revision.Versions{Kubernetes: c.want, Kubelet: c.want}) {
				t.Errorf("got %+v, want %q", got, c.want)
			}
		})
	}
}

func TestInvalidPublishedSpecBlocksNoJoinAndNoReboot(t *testing.T) {
	for _, profile := range []string{"worker", "control-plane"} {
		for _, invalid := range []string{"name: [", "name: demo\nteleport: true", "name: shop"} {
			t.Run(profile+" "+invalid, func(t *testing.T) {
				w := newInstance(t, profile, invalid)
				w.steward(rendezvous.Done, oldest, oldest)
				w.wait(time.Hour)
				joining := w.keep()
				w.host.Put(state.JoinPath, fmt.Sprintf(`{"format": 1, "stage": "joined", "clusterID": %q, "controlPlane": %t}`, joining.Saved.ClusterID, profile != "worker"))
				a := w.keep()
				if string(joining.Saved.Spec) != oldest || string(a.Saved.Spec) != oldest || a.Ahead != (Ahead{}) || !strings.Contains(a.Warning(), demoPrefix+"/spec") {
					t.Errorf("it joins with %q, then has %q with %+v ahead, and warns: %s", joining.Saved.Spec, a.Saved.Spec, a.Ahead, a.Warning())
				}
			})
		}
	}
}

func TestAnswerFollowsTheRecordOfTurnsWithoutAWS(t *testing.T) {
	w, a := joinedWorker(t)
	turns := state.Turns{Held: a.Held(), Turn: state.Turn{
		Order: revision.Order{Versions: revision.Versions{Kubelet: "1.34.3"}}, Permits: []string{revision.Kubelet},
		Next: state.Revision{Spec: []byte(withGPU), Profile: "gpu"},
	}}
	w.aws.Deny("GetParameters")
	for _, c := range []struct {
		stage revision.Stage
		want  state.Revision
	}{{revision.Draining, turns.Held}, {revision.Applying, turns.Turn.Next}, {revision.GoingBack, turns.Held}} {
		turns.Turn.Stage = c.stage
		w.record(turns)
		var err error
		if a, err = w.resolver.Follow(w.host, a); err != nil {
			t.Fatal(err)
		}
		for _, got := range []Answer{a, w.keep()} { // the second is that of an agent which has just started
			if !reflect.DeepEqual(got.Held(), c.want) || got.Profile.Name != c.want.Profile || !reflect.DeepEqual(got.Leave, turns.Leave()) {
				t.Errorf("%s: got %q, %s and %+v", c.stage, got.Saved.Spec, got.Profile.Name, got.Leave)
			}
		}
	}
}

func TestAnswerOnAnotherRevision(t *testing.T) {
	const newRole = "name: demo\nprofiles: {worker: {role: control-plane}}"
	w, a := joinedWorker(t)
	w.publish(demoPrefix, latest, "")
	w.steward(rendezvous.Going, middle, newRole)
	for _, text := range []string{oldest, middle, latest} { // in force, in the history, and only published
		if got, err := w.resolver.On(t.Context(), a, nameOf(text)); err != nil || string(got.Saved.Spec) != text || got.Profile.Timezone != got.Spec.Defaults.Timezone {
			t.Errorf("on %q, got %q, %v", text, got.Saved.Spec, err)
		}
	}
	if _, err := w.resolver.On(t.Context(), a, nameOf(withGPU)); !errors.Is(err, rendezvous.ErrNotKept) || fault.Failed(err) {
		t.Errorf("on an unknown revision, got %v", err)
	}
	if _, err := w.resolver.On(t.Context(), a, nameOf(newRole)); !fault.Failed(err) || !strings.Contains(err.Error(), "joined as a worker") {
		t.Errorf("on a revision that changes its role, got %v", err)
	}
}

func TestUnattendedSpecThatAStewardWouldRefuseReachesNoControlPlane(t *testing.T) {
	for name, refused := range map[string]string{
		"new pod range": "name: demo\nkubernetes: {podCIDR: 172.16.0.0/16}",
		"broken rule":   "name: demo\ndefaults: {sysctls: {net.ipv4.ip_forward: 0}}",
	} {
		t.Run(name, func(t *testing.T) {
			w := newInstance(t, "control-plane", refused)
			w.steward(rendezvous.Done, oldest, oldest)
			w.wait(time.Minute)
			if a := w.keep(); string(a.Saved.Spec) != oldest {
				t.Errorf("it joins with %q", a.Saved.Spec)
			}
		})
	}
}

func TestPublishedSpecThatCannotBeUnpackedBlocksNoJoin(t *testing.T) {
	w := newInstance(t, "worker", oldest)
	w.steward(rendezvous.Done, oldest, oldest)
	w.aws.Parameters.Set(demoPrefix+"/spec", "H4sIAAAA") // the start of a packed spec
	if a, err := w.resolve(); err != nil || string(a.Saved.Spec) != oldest {
		t.Errorf("got %q, %v", a.Saved.Spec, err)
	}
}

// Otherwise every node would take it at once, as soon as the API server restarts for it.
func TestRevisionOfAnUndoHasNotCompletedYet(t *testing.T) {
	w, _ := joinedWorker(t)
	w.publish(demoPrefix, latest, "")
	w.steward(rendezvous.Going, oldest, latest, func(r *rendezvous.Rollout) { r.Workers.Revision = r.Target })
	if ahead := w.keep().Ahead; ahead != (Ahead{Revision: nameOf(latest)}) {
		t.Errorf("got %+v", ahead)
	}
}
