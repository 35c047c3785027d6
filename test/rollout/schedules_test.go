package rollout_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// TestSchedules runs seeded schedules of faults. -run 'TestSchedules/^42$' repeats one.
func TestSchedules(t *testing.T) {
	for seed := range uint64(schedules) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			pick := rand.New(rand.NewPCG(seed, 1))
			w := newWorld(t, seed, []int{1, 3, 3}[pick.IntN(3)], pick.IntN(5), 1+pick.IntN(2))
			w.unreliable = true
			w.publishAny()
			for range 4 + w.rng.IntN(12) {
				w.run(w.rng.IntN(12))
				w.misfortune()
			}
			w.unreliable, w.budgetBlocks, w.withheld = false, false, ""
			w.settle() // it must come to rest unaided

			// A person then corrects the spec, and needs only resume.
			w.publish(newest(w.versions()...), change(w.rng.IntN(int(badAPIFlag))))
			for range 3 {
				if w.settle().Phase != rendezvous.Done || w.state.Held {
					w.ask(rendezvous.VerbResume)
				}
			}
			w.settle()
			w.mustHold()
		})
	}
}

func (w *world) versions() (versions []string) {
	for _, m := range w.machines {
		versions = append(versions, m.has.kubeadm)
	}
	return versions
}

func (w *world) publishAny() {
	versions := slices.Sorted(maps.Keys(etcdOf))
	version := versions[w.rng.IntN(len(versions))]
	if w.rng.IntN(2) == 0 {
		version = specs().editions[w.published].version
	}
	w.publish(version, change(w.rng.IntN(int(changes))))
}

// misfortune does one thing to the cluster. It never takes etcd's quorum itself.
func (w *world) misfortune() {
	m := w.machines[w.rng.IntN(len(w.machines))]
	if inTurn := w.where(func(m *machine) bool { return m.record.Turn.Stage.Active() }); len(inTurn) > 0 && w.rng.IntN(2) == 0 {
		m = inTurn[0]
	}
	spare := m.on() && (!m.controlPlane || w.quorum(m))
	switch w.rng.IntN(13) {
	case 0, 1:
		w.publishAny()
	case 2:
		m.kill()
	case 3, 4:
		if spare || m.on() && !w.replicated {
			m.powerOff(m.inTicks(1, 30))
		}
	case 5:
		w.steward = nil
	case 6:
		if spare && (!m.controlPlane || len(w.planes()) == 3) {
			m.terminate()
		}
	case 7, 8:
		// etcd takes a new member only while the others are healthy.
		room := w.replicated && len(w.planes()) < 3 && len(w.where((*machine).etcdUp)) == len(w.planes())
		if w.serves() {
			w.launch(room)
		}
	case 9:
		w.ask([]rendezvous.Verb{rendezvous.VerbPause, rendezvous.VerbResume, rendezvous.VerbResume, rendezvous.VerbReboot}[w.rng.IntN(4)])
	case 10:
		w.budgetBlocks = !w.budgetBlocks
	case 11:
		w.withheld = specs().editions[w.published].version
	default:
		w.ask(rendezvous.VerbResume)
	}
}
